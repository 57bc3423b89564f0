// Command canaryq works, watches and operates job queues.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/jobs"
)

const (
	exitFailure   = 1
	exitWrongCall = 2
)

// A command returns one of these after it has printed all that there is to say.
var (
	errReported = errors.New("reported") // A finding, with exit code 1.
	errAsked    = errors.New("asked")    // A question, with exit code 2.
)

// usagef makes an error that ends a command with exit code 2.
func usagef(format string, args ...any) error { return refusal.Invalid.Errorf(format, args...) }

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.

	root := rootCommand()
	var started bool
	markStart(root, &started)
	command, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errAsked):
		return exitWrongCall
	case errors.Is(err, errReported):
		return exitFailure
	}
	if wantsJSON(command) {
		_ = printJSON(os.Stdout, map[string]string{"error": oneLine(err)})
	}
	if !started || refusal.KindOf(err) == refusal.Invalid || errors.Is(err, jobs.ErrNotAnID) {
		warn("canaryq: %s (see `%s --help`)", oneLine(err), command.CommandPath())
		return exitWrongCall
	}
	warn("canaryq: %s", oneLine(err))
	if store.StateOf(err) == store.InsufficientPrivilege && errors.Unwrap(err) == nil { // One that is wrapped has its own advice.
		warn("Connect as a worker's role or as the schema's owner. A producer's role can run only `canaryq enqueue` and `canaryq signal`.")
	}
	return exitFailure
}

// markStart sets started once a command's flags and arguments have been accepted, so
// any error before that, as from PreRunE, is a wrong call. It also makes a missing or unknown subcommand one.
func markStart(command *cobra.Command, started *bool) {
	if run := command.RunE; run != nil {
		command.RunE = func(cmd *cobra.Command, args []string) error {
			*started = true
			return run(cmd, args)
		}
	} else if command.HasParent() && command.Run == nil {
		command.Args = cobra.NoArgs
		command.RunE = func(*cobra.Command, []string) error { return errors.New("name a subcommand") }
	}
	for _, sub := range command.Commands() {
		markStart(sub, started)
	}
}

func oneLine(err error) string {
	return text.Printable(strings.Join(strings.Fields(strings.ReplaceAll(err.Error(), "\n", "; ")), " "))
}
