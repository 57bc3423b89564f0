package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/canaryq/canaryq/internal/devstack"
	"github.com/canaryq/canaryq/internal/server"
	"github.com/canaryq/canaryq/internal/server/access"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/worker"
)

// The ports that Dev takes if they are free.
const (
	devPostgresPort = 5433
	devTemporalPort = 7233
	devUIPort       = 8233
	devAPIPort      = 9470
)

// Dev runs PostgreSQL, Temporal, a worker and the console until ctx ends, with their data in dir.
func Dev(ctx context.Context, out io.Writer, dir string, settings worker.Config, serving server.Options) error {
	dir, err := claimFolder(dir)
	if err != nil {
		return err
	}
	uiPort, err := devstack.FreePort(devUIPort)
	if err != nil {
		return err
	}
	serving.TemporalUI = &url.URL{Scheme: "http", Host: devstack.Address(uiPort)}
	temporal := devstack.Server{Port: devTemporalPort, Args: []string{"--ui-port", strconv.Itoa(uiPort), "--db-filename", "temporal.db"}}
	return withStack(ctx, dir, devstack.Server{Port: devPostgresPort}, temporal, func(s *stack) error {
		return s.serve(ctx, out, dir, settings, serving)
	})
}

func (s *stack) serve(ctx context.Context, out io.Writer, dir string, settings worker.Config, serving server.Options) error {
	api, err := s.server(ctx, serving)
	if err != nil {
		return err
	}
	running, ctx := errgroup.WithContext(ctx)
	running.Go(func() error { return api.Run(ctx) })

	settings.APIURL = cmp.Or(settings.APIURL, api.LocalURL())
	w := s.worker(settings)
	if settings.HandlerURL == "" && settings.HandlerCommand == "" && settings.HandlerWorkflow == "" {
		w.Handle(worker.AnyKind, sampleHandler(out))
	}
	running.Go(func() error {
		envFile := filepath.Join(dir, envName)
		if err := s.writeEnv(envFile, settings, api); err != nil {
			return err
		}
		if filepath.IsLocal(envFile) { // Given a name with no slash, the shell's "." searches PATH.
			envFile = "./" + envFile
		}
		fmt.Fprintf(out, welcome, api.SignInURL(access.Admin), serving.TemporalUI, s.temporal.Address(), s.postgres.Address(),
			dir, text.Shell(envFile))
		return w.Run(ctx)
	})
	return running.Wait()
}

// server returns the API and the console on this stack.
// Its admin token lasts as long as the data, and so does a browser's session.
func (s *stack) server(ctx context.Context, options server.Options) (*server.Server, error) {
	options.DatabaseURL = s.workerURL()
	options.Temporal = s.temporal.ClientOptions()
	options.Tokens[access.Admin] = cmp.Or(options.Tokens[access.Admin], s.derive("admin token"))
	if options.Address == server.DefaultAddress {
		port, err := devstack.FreePort(devAPIPort)
		if err != nil {
			return nil, err
		}
		options.Address = devstack.Address(port)
	}
	return server.New(ctx, options)
}

const welcome = `
canaryq is running. Ctrl-C stops it.

  Console          %s
  Temporal web UI  %s
  Temporal         %s
  PostgreSQL       %s
  Data             %s

In another terminal:

  . %s
  canaryq enqueue hello '{"name": "world"}'    # the kinds "fail" and "slow" do as they say
  canaryq status
  curl -H "Authorization: Bearer $CANARYQ_ADMIN_TOKEN" "$CANARYQ_API_URL/v1/jobs" -d '{"kind": "hello"}'

Blind the worker, see what it says, and fix it:

  psql "$ADMIN_URL" -c 'ALTER TABLE canaryq.jobs ENABLE ROW LEVEL SECURITY'
  canaryq status
  canaryq doctor --sql | psql "$ADMIN_URL"

`

// writeEnv saves the settings for another shell, since they hold passwords and cannot be printed.
func (s *stack) writeEnv(path string, settings worker.Config, api *server.Server) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	var script strings.Builder
	for _, variable := range [][2]string{
		{"CANARYQ_DATABASE_URL", s.workerURL()}, {"CANARYQ_QUEUE", settings.Queues[0]}, {"ADMIN_URL", s.adminURL()},
		{"TEMPORAL_ADDRESS", s.temporal.Address()}, {"TEMPORAL_NAMESPACE", "default"}, {"TEMPORAL_TLS", "false"},
		{"CANARYQ_API_URL", api.LocalURL()}, {"CANARYQ_ADMIN_TOKEN", api.Tokens[access.Admin]},
	} {
		fmt.Fprintf(&script, "export %s=%s\n", variable[0], text.Shell(variable[1]))
	}
	fmt.Fprintf(&script, "export PATH=%s:\"$PATH\":%s:%s\n",
		text.Shell(filepath.Dir(self)), text.Shell(s.postgres.Bin), text.Shell(filepath.Dir(s.temporal.Child.Path)))
	return os.WriteFile(path, []byte(script.String()), 0o600)
}

func sampleHandler(out io.Writer) jobs.Handler {
	return func(ctx context.Context, job jobs.Job) error {
		switch job.Kind {
		case "fail":
			return errors.New("the sample handler fails this kind on purpose")
		case "slow":
			if !wait.Sleep(ctx, 3*time.Second) {
				return ctx.Err()
			}
		}
		_, err := fmt.Fprintln(out, text.Printable(fmt.Sprintf("sample handler: ran job %s of kind %s", job.ID, job.Kind)))
		return err
	}
}
