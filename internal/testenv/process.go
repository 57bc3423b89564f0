package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/devstack"
)

// A Process is killed when its test ends. If the test failed, its output is logged.
type Process struct {
	name   string
	child  *devstack.Process
	output *transcript
}

func start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	output := &transcript{}
	cmd.Stdout, cmd.Stderr = output, output
	return spawn(t, cmd, output)
}

func spawn(t testing.TB, cmd *exec.Cmd, output *transcript) *Process {
	t.Helper()
	cmd.WaitDelay = time.Second // A grandchild may hold the pipes open.
	child, err := devstack.Spawn(cmd, syscall.SIGKILL)
	require.NoError(t, err)
	p := &Process{name: filepath.Base(cmd.Path) + " " + strings.Join(cmd.Args[1:], " "), child: child, output: output}
	t.Cleanup(func() {
		assert.NoError(t, child.Stop(syscall.SIGKILL))
		text := p.Output()
		if strings.Contains(text, "WARNING: DATA RACE") {
			t.Errorf("%s has a data race", p.name)
		}
		checkOutput(t, cmd, text)
		if t.Failed() && text != "" {
			t.Logf("output of %s:\n%s", p.name, text)
		}
	})
	return p
}

// PID is the process id.
func (p *Process) PID() int { return p.child.Process.Pid }

// Signal sends sig, unless the process has ended.
func (p *Process) Signal(sig os.Signal) { _ = p.child.Process.Signal(sig) }

// Output is what it has written so far, to either stream.
func (p *Process) Output() string { return p.output.String() }

// Wait returns the exit code, or -1 if a signal ended the process.
func (p *Process) Wait(t testing.TB) int {
	t.Helper()
	select {
	case <-p.child.Exited:
	case <-time.After(2 * patience):
		t.Fatalf("waited %s for %s to exit", 2*patience, p.name)
	}
	return p.child.ProcessState.ExitCode()
}

// A transcript can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}
