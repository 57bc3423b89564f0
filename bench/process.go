package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/canaryq/canaryq/bench/workload"
	"github.com/canaryq/canaryq/internal/devstack"
	"github.com/canaryq/canaryq/queue"
)

// A process is a running worker.
type process struct {
	*devstack.Process
	began     time.Time
	allRan    chan struct{}
	report    chan workload.Report
	afterStop func()
}

func (d *database) spawn(program string, jobs, slots int, env []string, flags ...string) *process {
	cmd := exec.Command(program, append(flags, "--jobs", strconv.Itoa(jobs), "--slots", strconv.Itoa(slots))...)
	output, input, err := os.Pipe()
	check(err)
	defer input.Close()
	cmd.Env, cmd.Stdout, cmd.Stderr = env, input, os.Stderr
	p := &process{began: time.Now(), allRan: make(chan struct{}), report: make(chan workload.Report, 1), afterStop: func() {}}
	p.Process = must(devstack.Spawn(cmd, syscall.SIGKILL))
	go func() {
		defer output.Close()
		defer close(p.report)
		lines := bufio.NewScanner(output)
		lines.Buffer(nil, 1<<24)
		for lines.Scan() {
			if lines.Text() == workload.AllRan {
				close(p.allRan)
				continue
			}
			var report workload.Report
			check(json.Unmarshal(lines.Bytes(), &report))
			p.report <- report
		}
	}()
	return p
}

func (p *process) stop() workload.Report {
	check(p.Stop(syscall.SIGTERM))
	p.afterStop()
	return <-p.report
}

// peakMB is the process's peak resident memory. It needs Linux.
func (p *process) peakMB() float64 {
	_, after, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Cmd.Process.Pid)))), "VmHWM:")
	return must(strconv.ParseFloat(strings.Fields(after)[0], 64)) * 1024 / 1e6
}

// A drained is the result of working off a backlog.
type drained struct {
	workload.Report
	rate, peakMB float64
	actions      int
}

// drain times a worker from its launch until the last job is recorded as done.
func (d *database) drain(s system, jobs, slots int) drained {
	before := d.count(s.done)
	d.exec("CHECKPOINT")
	return d.finish(s, s.start(d, jobs, slots), before, jobs)
}

// finish waits until a worker's jobs are all recorded, stops it, and verifies that each ran once.
func (d *database) finish(s system, p *process, doneBefore, jobs int) (result drained) {
	select {
	case <-p.allRan:
	case <-p.Exited:
		panic(s.name + " exited")
	case <-d.ctx.Done():
		panic(d.ctx.Err())
	}
	asked := time.Now()
	for ; d.count(s.unfinished) > 0; asked = time.Now() {
		d.sleep(5 * time.Millisecond)
	}
	result.rate, result.peakMB = float64(jobs)/asked.Sub(p.began).Seconds(), p.peakMB()
	result.Report = p.stop()
	if done := d.count(s.done) - doneBefore; result.Ran != jobs || result.Repeats != 0 || done != jobs {
		panic(fmt.Sprintf("%s: of %d jobs, %d ran, %d ran again and %d are done", s.name, jobs, result.Ran, result.Repeats, done))
	}
	if s.name == ours {
		result.actions = d.actions(queue.OrchestratorID(queueName)) + result.Heartbeats
	}
	return result
}
