package testenv

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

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

var sharedBinary = sync.OnceValues(func() (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	return build(root, "canaryq")
})

// moduleRoot does not depend on the test, which may be in another module.
func moduleRoot() (string, error) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/canaryq/canaryq").Output()
	if err != nil {
		return "", fmt.Errorf("find the module's folder: %w", err)
	}
	return strings.TrimSpace(string(dir)), nil
}

// build gives the binary the race detector if the test has it: that finds races
// in the binary, and reuses the compiled packages.
func build(root, name string) (string, error) {
	info, ok := debug.ReadBuildInfo()
	race := ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	path := filepath.Join(shared.dir, name)
	// Unlike go build, go run keeps what it links in the build cache, so the packages' tests share one link.
	cmd := exec.Command("go", "run", fmt.Sprint("-race=", race), "-buildvcs=false", "-exec", "cp", "./cmd/canaryq", path)
	cmd.Dir = root
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", name, err, output)
	}
	return path, nil
}

// Binary returns the path of canaryq, built once for the package's tests.
func Binary(t testing.TB) string {
	t.Helper()
	return use(t, sharedBinary)
}

// Program returns the path of an installed program, given its possible names.
func Program(t testing.TB, names ...string) string {
	t.Helper()
	for _, name := range names {
		if path, err := devstack.Find(name); err == nil {
			return path
		}
		for _, dir := range []string{"/usr/local/sbin", "/usr/sbin"} {
			if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
				return path
			}
		}
	}
	t.Fatalf("%s is not installed: run `make tools`, or put it on PATH", names[0])
	return ""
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
	return run(t, env.command(Binary(t), args), stdin)
}

// RunProgram runs any program to its end.
func RunProgram(t testing.TB, env Env, path string, args ...string) Result {
	t.Helper()
	return run(t, env.command(path, args), nil)
}

func run(t testing.TB, cmd *exec.Cmd, stdin io.Reader) Result {
	t.Helper()
	var stdout, stderr transcript
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, &stdout, &stderr
	code := spawn(t, cmd, &stderr).Wait(t)
	checkOutput(t, cmd, stdout.String())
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
