package workload

import "time"

// A Run is the payload of a durable run. It does these things in this order, and then counts as a job that has run.
type Run struct {
	N int `json:"n"`
	// Signal makes it wait for the signal [SignalName], whose payload is when that was committed, in Unix nanoseconds.
	Signal bool `json:"signal,omitempty"`
	Steps  int  `json:"steps,omitempty"`
	// Chunks is how many it streams. Each is the time at which it was sent, in Unix nanoseconds.
	Chunks int `json:"chunks,omitempty"`
	// PauseMS, if set, comes before each step and each chunk, and the steps are then timed.
	PauseMS int `json:"pause_ms,omitempty"`
}

// SignalName is the signal that a run waits for.
const SignalName = "go"

// In the comparison of steps, a worker first does WarmRuns that are not timed. Every run has StepsInARun.
const (
	WarmRuns    = 200
	StepsInARun = 10
)

// Step is the work of one step, which is given the output of the one before. So the outputs of a run are 1, 2, 3 and so on.
func (r *Recorder) Step(before int) int {
	r.steps.Add(1)
	return before + 1
}

// Time adds to the report's timings.
func (r *Recorder) Time(took time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.timings = append(r.timings, took)
}

// Jobs is how many jobs there will be.
func (r *Recorder) Jobs() int { return int(r.jobs) }
