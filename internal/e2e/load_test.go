package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/canaryq/canaryq/jobs"
)

// A load produces jobs for the fault harness, handles them, and notes every run.
type load struct {
	at *site

	lock    sync.Mutex
	history map[string][]*run
	stale   int
	frozen  [chaosWorkers]bool
}

// badPayload makes a job fail for good. A kind that always did so would rightly raise an alert.
var badPayload = json.RawMessage(`"bad"`)

type run struct {
	job          string
	began, ended time.Time
	succeeded    bool
}

func newLoad(s *site) *load {
	l := &load{at: s, history: map[string][]*run{}}
	s.env["CANARYQ_HANDLER_URL"] = s.serve(l.handle)
	return l
}

func (l *load) locked(do func()) {
	l.lock.Lock()
	defer l.lock.Unlock()
	do()
}

// handle answers a run that a later one has overtaken with a verdict of its own,
// which shows in the job if fencing lets it through.
func (l *load) handle(w http.ResponseWriter, r *http.Request) {
	var job jobs.Job
	if json.NewDecoder(r.Body).Decode(&job) != nil {
		return // Its worker was killed in mid-request.
	}
	l.checkParents(job)
	worker, _ := strconv.Atoi(r.URL.Query().Get("worker"))
	this := &run{job: job.ID, began: time.Now()}
	l.locked(func() { l.history[job.ID] = append(l.history[job.ID], this) })

	length := 30 * time.Millisecond
	if job.Kind == "long" {
		length = chaosLease + time.Second
	}
	for held := true; held && r.Context().Err() == nil; {
		time.Sleep(30 * time.Millisecond)
		l.locked(func() { held = l.frozen[worker] || time.Since(this.began) < length })
	}
	l.locked(func() {
		this.ended = time.Now()
		switch runs := l.history[job.ID]; {
		case r.Context().Err() != nil:
			w.WriteHeader(http.StatusInternalServerError)
		case runs[len(runs)-1] != this:
			l.stale++
			http.Error(w, fmt.Sprint("superseded ", this.began.UnixMicro()), http.StatusUnprocessableEntity)
		case slices.Equal(job.Payload, badPayload):
			w.WriteHeader(http.StatusBadRequest)
		default:
			this.succeeded = true
			_ = json.NewEncoder(w).Encode(job.ID)
		}
	})
}

// produce enqueues until it is stopped, and then returns the ids known to have been committed.
func (l *load) produce(seed uint64) (stop func() []string) {
	random := rand.New(rand.NewPCG(seed, 1))
	ctx, cancel := context.WithCancel(l.at.t.Context())
	var committed []string
	var producer sync.WaitGroup
	producer.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			request := jobs.Request{Queue: l.at.queue, Kind: "brief"}
			if n := random.IntN(100); n == 0 {
				request.Payload = badPayload
			} else if n < 5 {
				request.Kind = "long"
			}
			if id, err := jobs.Enqueue(context.WithoutCancel(ctx), l.at.Admin, request); err == nil {
				committed = append(committed, id)
			}
		}
	})
	return func() []string { cancel(); producer.Wait(); return committed }
}

func (l *load) setFrozen(worker int, frozen bool) { l.locked(func() { l.frozen[worker] = frozen }) }

func (l *load) superseded() (n int) { l.locked(func() { n = l.stale }); return n }

func (l *load) succeeded() (ids []string) {
	l.locked(func() {
		for id, runs := range l.history {
			if slices.ContainsFunc(runs, func(r *run) bool { return r.succeeded }) {
				ids = append(ids, id)
			}
		}
	})
	return ids
}

// repeated returns, oldest first, each run that another followed.
func (l *load) repeated() (runs []run) {
	l.locked(func() {
		for _, all := range l.history {
			for _, r := range all[:len(all)-1] {
				runs = append(runs, *r)
			}
		}
	})
	slices.SortFunc(runs, func(a, b run) int { return a.began.Compare(b.began) })
	return runs
}
