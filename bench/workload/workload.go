// Package workload is the handler that the workers run, and how they report
// to the benchmark. It imports no queue, so each worker's memory is its own.
package workload

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Args is a job's payload.
type Args struct {
	N          int   `json:"n"`
	SleepMS    int   `json:"sleep_ms,omitempty"`
	EnqueuedAt int64 `json:"enqueued_at,omitempty"` // Unix nanoseconds.
}

// Kind is the jobs' kind.
func (Args) Kind() string { return "work" }

// AllRan is the line that a worker prints once it has run as many jobs as it was told of.
const AllRan = "all ran"

// A Report is the last line that a worker prints.
type Report struct {
	Ran        int             `json:"ran"`
	Repeats    int             `json:"repeats"`
	Pickups    []time.Duration `json:"pickups"`
	Heartbeats int             `json:"heartbeats"` // Sent to Temporal.
	Steps      int             `json:"steps"`      // Those whose work was done.
	Timings    []time.Duration `json:"timings"`
}

// A Recorder counts the runs of each job.
type Recorder struct {
	Slots      int
	Heartbeats atomic.Int64

	jobs         int64
	seen         []atomic.Uint64 // A bit for each job.
	ran, repeats atomic.Int64
	steps        atomic.Int64
	mu           sync.Mutex
	pickups      []time.Duration
	timings      []time.Duration
}

// NewRecorder reads the flags -jobs and -slots.
func NewRecorder() *Recorder {
	var r Recorder
	flag.Int64Var(&r.jobs, "jobs", 0, "how many jobs there will be, numbered from 0")
	flag.IntVar(&r.Slots, "slots", 100, "handlers at once")
	flag.Parse()
	r.seen = make([]atomic.Uint64, r.jobs/64+1)
	return &r
}

// Work is the handler.
func (r *Recorder) Work(args Args) {
	if args.EnqueuedAt != 0 {
		pickup := time.Since(time.Unix(0, args.EnqueuedAt))
		r.mu.Lock()
		r.pickups = append(r.pickups, pickup)
		r.mu.Unlock()
	}
	time.Sleep(time.Duration(args.SleepMS) * time.Millisecond)
	if bit := uint64(1) << (args.N % 64); r.seen[args.N/64].Or(bit)&bit != 0 {
		r.repeats.Add(1)
	} else if r.ran.Add(1) == r.jobs {
		fmt.Println(AllRan)
	}
}

// Main runs a worker until SIGTERM, and prints the report.
func (r *Recorder) Main(run func(context.Context) error) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	err := run(ctx)
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(Report{
			Ran: int(r.ran.Load()), Repeats: int(r.repeats.Load()), Pickups: r.pickups, Heartbeats: int(r.Heartbeats.Load()),
			Steps: int(r.steps.Load()), Timings: r.timings,
		})
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
