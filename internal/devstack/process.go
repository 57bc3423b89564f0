// Package devstack runs PostgreSQL and the Temporal dev server as child
// processes on loopback, for canaryq dev, the tests and the benchmark.
package devstack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	startTimeout = 90 * time.Second
	stopTimeout  = 15 * time.Second
)

// A Process is a child that, on Linux, does not outlive this program.
type Process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

// Spawn starts cmd in a process group of its own, so that Ctrl-C reaches only
// this program, which then stops its children in order. On Linux the child
// receives orphanSignal if this program dies first.
func Spawn(cmd *exec.Cmd, orphanSignal syscall.Signal) (*Process, error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	signalWhenOrphaned(cmd.SysProcAttr, orphanSignal)

	p := &Process{cmd: cmd, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux sends the signal when the forking thread ends, so hold on to it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // ExitCode has the result.
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// PID is the child's process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited is closed once the child has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// ExitCode waits for the child. It returns -1 if a signal ended it.
func (p *Process) ExitCode() int {
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

// Signal sends sig to the child, unless it has ended.
func (p *Process) Signal(sig os.Signal) { _ = p.cmd.Process.Signal(sig) }

// Stop sends sig and waits for the child, killing its group if it lingers.
func (p *Process) Stop(sig os.Signal) error {
	p.Signal(sig)
	select {
	case <-p.exited:
		return nil
	case <-time.After(stopTimeout):
		_ = syscall.Kill(-p.PID(), syscall.SIGKILL)
		<-p.exited
		return fmt.Errorf("%s did not stop within %s and was killed", filepath.Base(p.cmd.Path), stopTimeout)
	}
}

// A server is a process that logs to a file and takes a while to be ready.
type server struct {
	cmd     *exec.Cmd
	logPath string
	abort   syscall.Signal // Ends it at once, with its own children.
	ready   func(context.Context) error
}

func (s server) start(ctx context.Context) (*Process, error) {
	log, err := os.OpenFile(s.logPath, os.O_CREATE|os.O_WRONLY|os.O_TRUNC|os.O_APPEND|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	s.cmd.Stdout, s.cmd.Stderr = log, log
	p, err := Spawn(s.cmd, s.abort)
	if err != nil {
		return nil, err
	}
	if err := s.await(ctx, p); err != nil {
		return nil, errors.Join(err, p.Stop(s.abort))
	}
	return p, nil
}

func (s server) await(ctx context.Context, p *Process) error {
	deadline := time.After(startTimeout)
	for {
		attempt, cancel := context.WithTimeout(ctx, 2*time.Second)
		err := s.ready(attempt)
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			log, _ := os.ReadFile(s.logPath)
			return fmt.Errorf("it exited, saying: %s (see %s)", lastLines(log), s.logPath)
		case <-deadline:
			return fmt.Errorf("not ready after %s (see %s): %w", startTimeout, s.logPath, err)
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(25 * time.Millisecond):
		}
	}
}

// environWithout returns the environment less the variables whose names have these prefixes.
func environWithout(prefixes ...string) []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
	})
}

// lastLines puts the end of a program's output on one line.
func lastLines(output []byte) string {
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	return strings.Join(strings.Fields(strings.Join(lines[max(0, len(lines)-3):], " ")), " ")
}
