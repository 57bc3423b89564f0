// Package devstack runs PostgreSQL and the Temporal dev server as child
// processes on loopback, for canaryq dev, the tests and the benchmark.
package devstack

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

const stopTimeout = 15 * time.Second

// A Process is a child that, on Linux, does not outlive this program.
type Process struct {
	*exec.Cmd

	Exited chan struct{} // Closed once the child has ended.
}

// Spawn starts cmd in a process group of its own, so that Ctrl-C reaches only
// this program, which then stops its children in order. On Linux the child
// receives orphanSignal if this program dies first.
func Spawn(cmd *exec.Cmd, orphanSignal syscall.Signal) (*Process, error) {
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	cmd.SysProcAttr.Setpgid = true
	signalWhenOrphaned(cmd.SysProcAttr, orphanSignal)

	p := &Process{Cmd: cmd, Exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux sends the signal when the forking thread ends, so hold on to it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		started <- cmd.Start()
		_ = cmd.Wait() // ProcessState has the result.
		close(p.Exited)
	}()
	return p, <-started
}

// Stop sends sig and waits for the child, killing its group if it lingers. It may be repeated.
func (p *Process) Stop(sig os.Signal) error {
	_ = p.Process.Signal(sig) // It may have ended.
	select {
	case <-p.Exited:
		return nil
	case <-time.After(stopTimeout):
		_ = syscall.Kill(-p.Process.Pid, syscall.SIGKILL)
		<-p.Exited
		return fmt.Errorf("%s did not stop within %s and was killed", p.Path, stopTimeout)
	}
}
