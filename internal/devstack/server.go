package devstack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const startTimeout = 90 * time.Second

// A Server says where and how one is run. It must not be started and stopped at the same time.
type Server struct {
	Dir   string   // Holds its data and its log. It is made if missing.
	Port  int      // Used if it is free. Otherwise, or if zero, a free one is.
	Args  []string // More arguments for its program.
	Child *Process // The one that was last started.
}

// Address is the host and port for clients.
func (s *Server) Address() string { return Address(s.Port) }

func (s *Server) prepare() (err error) {
	if s.Dir, err = filepath.Abs(s.Dir); err != nil {
		return err
	}
	if s.Port, err = FreePort(s.Port); err != nil {
		return err
	}
	return os.MkdirAll(s.Dir, 0o700)
}

// start returns once ping succeeds. The signal abort ends the server at once, with its own children.
func (s *Server) start(ctx context.Context, cmd *exec.Cmd, abort syscall.Signal, ping func(context.Context) error) error {
	name := filepath.Base(cmd.Path)
	logPath := filepath.Join(s.Dir, name+".log")
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_TRUNC|os.O_APPEND|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Args = append(cmd.Args, s.Args...)
	cmd.Stdout, cmd.Stderr = log, log
	child, err := Spawn(cmd, abort)
	if err != nil {
		return err
	}
	s.Child = child
	deadline := time.After(startTimeout)
	for {
		attempt, cancel := context.WithTimeout(ctx, 2*time.Second)
		err := ping(attempt)
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-child.Exited:
			output, _ := os.ReadFile(logPath)
			return fmt.Errorf("%s exited, saying: %s (see %s)", name, lastLines(output), logPath)
		case <-deadline:
			return errors.Join(fmt.Errorf("%s is not ready after %s (see %s): %w", name, startTimeout, logPath, err), child.Stop(abort))
		case <-ctx.Done():
			return errors.Join(ctx.Err(), child.Stop(abort))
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
