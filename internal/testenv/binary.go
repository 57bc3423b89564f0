package testenv

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/devstack"
)

// Env is the settings of a child process. It inherits the test's environment,
// except for CANARYQ_*, TEMPORAL_* and OTEL_*.
type Env map[string]string

var notInherited = regexp.MustCompile(`^(CANARYQ|TEMPORAL|OTEL)_`)

func (e Env) command(path string, args []string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), notInherited.MatchString)
	// By default a binary built with -race sleeps a second as it exits.
	cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0")
	for name, value := range e {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

// The binary has the race detector if the test has: that finds races in it,
// and reuses the compiled packages.
var sharedBinary = sync.OnceValues(func() (string, error) {
	info, ok := debug.ReadBuildInfo()
	race := ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	path := filepath.Join(shared.dir, "canaryq")
	cmd := exec.Command("go", "build", fmt.Sprint("-race=", race), "-buildvcs=false", "-ldflags=-s", "-o", path,
		"github.com/canaryq/canaryq/cmd/canaryq")
	_, source, _, _ := runtime.Caller(0)
	cmd.Dir = filepath.Dir(source) // The test may be in another folder, or another module.
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build canaryq: %w\n%s", err, output)
	}
	return path, nil
})

// Binary returns the path of canaryq, built once for the package's tests.
func Binary(t testing.TB) string {
	t.Helper()
	return use(t, sharedBinary)
}

// Program returns the path of an installed program, given its possible names.
func Program(t testing.TB, names ...string) string {
	t.Helper()
	path, err := devstack.Find(names...)
	require.NoError(t, err)
	return path
}

// A Result is what a command left behind.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Run runs canaryq to its end.
func Run(t testing.TB, env Env, args ...string) Result {
	t.Helper()
	return RunInput(t, env, nil, args...)
}

// RunInput is Run with standard input.
func RunInput(t testing.TB, env Env, stdin io.Reader, args ...string) Result {
	t.Helper()
	var stdout, stderr transcript
	cmd := env.command(Binary(t), args)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, &stdout, &stderr
	code := spawn(t, cmd, &stderr).Wait(t)
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: code}
}

// Start runs canaryq until the test ends.
func Start(t testing.TB, env Env, args ...string) *Process {
	t.Helper()
	return StartProgram(t, env, Binary(t), args...)
}

// StartProgram runs any program until the test ends.
func StartProgram(t testing.TB, env Env, path string, args ...string) *Process {
	t.Helper()
	return start(t, env.command(path, args))
}
