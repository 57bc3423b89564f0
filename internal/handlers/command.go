package handlers

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/jobs"
)

const (
	exitDataError     = 65 // EX_DATAERR in sysexits.h.
	exitNotExecutable = 126
	exitNotFound      = 127

	stderrKept = 1500
)

// Command runs a shell command for each job, with the job on standard input.
// Nothing of the job goes into the command's text or environment.
func Command(command string, databaseURLs ...string) jobs.Handler {
	env := withoutSecrets(os.Environ(), databaseURLs)
	return func(ctx context.Context, job jobs.Job) error {
		input, err := encode(job, jobctx.CallbackURL(ctx))
		if err != nil {
			return jobs.Permanent(err)
		}
		output, err := execute(ctx, command, env, input, jobctx.MaxText)
		jobctx.SetResult(ctx, jobctx.FromText(output))
		return err
	}
}

// execute returns the output of a command that succeeds, up to one byte more than mostOutput.
func execute(ctx context.Context, command string, env []string, input net.Buffers, mostOutput int) ([]byte, error) {
	stdout := head{most: mostOutput}
	var stderr tail
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command) // The operator's own setting.
	cmd.Env = withTrace(ctx, env)
	cmd.Stdin = new(append(input, []byte("\n")))
	logs := &lineLog{attempt: jobctx.From(ctx)}
	defer logs.flush()
	cmd.Stdout, cmd.Stderr = &stdout, io.MultiWriter(&stderr, logs)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second // A child left in the background may hold the pipes.

	if err := cmd.Start(); err != nil {
		return nil, jobs.Unavailable(err)
	}
	forget := orphans.watch(cmd.Process.Pid)
	err := cmd.Wait()
	forget()
	if cmd.ProcessState.Success() {
		return stdout.kept, nil
	}
	err = fmt.Errorf("%w: %s", err, bytes.TrimSpace(stderr))
	switch cmd.ProcessState.ExitCode() {
	case exitDataError:
		return nil, jobs.Permanent(err)
	case exitNotExecutable, exitNotFound:
		return nil, &jobs.UnavailableError{Err: err, Suspected: true}
	}
	return nil, err
}

// withoutSecrets drops every variable that canaryq or its libraries read.
func withoutSecrets(env []string, databaseURLs []string) []string {
	bare := func(value string) string { return strings.Trim(value, " \t\r\n\"'") }
	return slices.DeleteFunc(env, func(variable string) bool {
		_, value, _ := strings.Cut(variable, "=")
		isURL := func(url string) bool { return bare(value) == bare(url) && bare(url) != "" }
		return slices.ContainsFunc(databaseURLs, isURL) || slices.ContainsFunc([]string{"CANARYQ_", "TEMPORAL_", "OTEL_", "PG"},
			func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
	})
}

func withTrace(ctx context.Context, env []string) []string {
	carrier := propagation.MapCarrier{}
	propagator().Inject(ctx, carrier)
	env = append(slices.Clip(env), "TRACEPARENT=") // The worker's own is not the job's.
	for header, value := range carrier {
		env = append(env, strings.ToUpper(strings.ReplaceAll(header, "-", "_"))+"="+value)
	}
	return env
}

// A head keeps the start of what is written to it, and one byte more if there is more.
type head struct {
	most int
	kept []byte
}

func (h *head) Write(p []byte) (int, error) {
	h.kept = append(h.kept, p[:min(len(p), h.most+1-len(h.kept))]...)
	return len(p), nil
}

// A tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p[max(len(p)-stderrKept, 0):]...)
	*t = (*t)[max(len(*t)-stderrKept, 0):]
	return len(p), nil
}
