package handlers

import (
	"fmt"
	"io"
	"os/exec"
	"sync"
	"syscall"
)

// reaperScript keeps a variable for each process group that is under way, and
// kills those that are left when its input ends, which is when the worker does.
const reaperScript = `while read -r verb group; do "$verb" "$group"; done
set | while IFS== read -r name value; do case $name in group_*) kill -s KILL -- "-${name#group_}";; esac; done`

// A reaper ends the commands of a worker that was killed. They would otherwise
// run on with no time limit, beside their jobs' next attempts.
type reaper struct {
	mu    sync.Mutex
	input io.WriteCloser
}

var orphans reaper

// watch has a process group killed if this process dies before forget is called.
func (r *reaper) watch(group int) (forget func()) {
	r.tell(fmt.Sprintf("export group_%d=1\n", group))
	return func() { r.tell(fmt.Sprintf("unset group_%d\n", group)) }
}

// tell starts the reaper if there is none. Failing that, it tries again with the next job.
func (r *reaper) tell(line string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.input != nil {
		if _, err := io.WriteString(r.input, line); err == nil {
			return
		}
	}
	cmd := exec.Command("/bin/sh", "-c", reaperScript) //nolint:noctx // It must outlive this process.
	// In a group of its own, it survives a signal to the worker's.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Env = []string{}
	input, err := cmd.StdinPipe()
	if err != nil || cmd.Start() != nil {
		return
	}
	go func() { _ = cmd.Wait() }()
	r.input = input
	_, _ = io.WriteString(input, line)
}
