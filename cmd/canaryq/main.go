// Command canaryq works, watches and operates job queues.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/jobs"
)

const (
	exitFailure   = 1
	exitWrongCall = 2
)

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.

	root := rootCommand()
	var began bool
	markBeginning(root, &began)
	command, err := root.ExecuteContextC(ctx)
	_, wrongCall := errors.AsType[usageError](err)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errAsked):
		return exitWrongCall
	case errors.Is(err, errReported):
		return exitFailure
	case wrongCall || !began || errors.Is(err, jobs.ErrNotAnID):
		fmt.Fprintf(os.Stderr, "canaryq: %s (see `%s --help`)\n", oneLine(err), command.CommandPath())
		return exitWrongCall
	default:
		fmt.Fprintln(os.Stderr, "canaryq:", oneLine(err))
		return exitFailure
	}
}

// markBeginning tells cobra's own errors, which are all wrong calls, from those
// of a command that ran. It also makes an unknown subcommand such an error.
func markBeginning(command *cobra.Command, began *bool) {
	if run := command.RunE; run != nil {
		command.RunE = func(cmd *cobra.Command, args []string) error {
			// An unset shell variable must not send the command to the default queue.
			if cmd.Flags().Changed("queue") && strings.TrimSpace(queueFlag) == "" {
				return errors.New("--queue is empty: name a queue or leave the flag out")
			}
			*began = true
			return run(cmd, args)
		}
	} else if command.HasParent() && command.Run == nil {
		command.Args = cobra.NoArgs
		command.RunE = func(*cobra.Command, []string) error { return errors.New("name a subcommand") }
	}
	for _, sub := range command.Commands() {
		markBeginning(sub, began)
	}
}

func oneLine(err error) string {
	return text.Printable(strings.Join(strings.Fields(strings.ReplaceAll(err.Error(), "\n", "; ")), " "))
}
