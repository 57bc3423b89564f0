package main

import (
	"log/slog"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/server"
	"github.com/canaryq/canaryq/internal/server/memory"
	"github.com/canaryq/canaryq/starter"
	"github.com/canaryq/canaryq/worker"
)

func serveCommand() *cobra.Command {
	return &cobra.Command{
		Use: "serve", Short: "Serve the HTTP API and the console", Args: cobra.NoArgs,
		Long: "Serve the HTTP API and the console on CANARYQ_API_ADDRESS, until it is interrupted. It runs no job.\n" +
			"It needs a worker's database role, and at least one of CANARYQ_ADMIN_TOKEN, CANARYQ_PRODUCER_TOKEN and CANARYQ_VIEWER_TOKEN.",
		Example: "  export CANARYQ_ADMIN_TOKEN=$(openssl rand -hex 24)\n  canaryq serve",
		RunE: func(cmd *cobra.Command, _ []string) error {
			options, _, err := serverOptions(cmd)
			if err != nil {
				return err
			}
			if options.Temporal, err = starter.OptionsFromEnv(); err != nil {
				return err
			}
			if os.Getenv("GOMEMLIMIT") == "" {
				debug.SetMemoryLimit(memory.HeapLimit)
			}
			s, err := server.New(cmd.Context(), options)
			if err != nil {
				return err
			}
			return s.Run(cmd.Context())
		},
	}
}

func serverOptions(cmd *cobra.Command) (options server.Options, settings worker.Config, err error) {
	if settings, err = loadConfig(); err != nil {
		return options, settings, err
	}
	level := &slog.HandlerOptions{Level: settings.LogLevel}
	var logs slog.Handler = slog.NewTextHandler(cmd.ErrOrStderr(), level)
	if settings.LogJSON {
		logs = slog.NewJSONHandler(cmd.ErrOrStderr(), level)
	}
	options = server.Options{DatabaseURL: settings.DatabaseURL, Queue: settings.Queues[0], Version: version(), Logger: slog.New(logs)}
	options.Config, err = server.ConfigFromEnv()
	return options, settings, err
}
