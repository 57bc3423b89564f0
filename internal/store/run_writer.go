package store

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
)

// mostWriteBytes bounds one commit of steps and events, unless a single one is larger.
const mostWriteBytes = 8 << 20

// A runWriter commits whatever steps and events have gathered during its last write,
// so that batches grow with the load and a lone step waits for nothing.
type runWriter struct {
	sql Statements

	mu      sync.Mutex
	queued  []*runWrite
	writing bool
}

// A runWrite is a step, or else some events.
type runWrite struct {
	journal journal
	step    jobctx.Step
	kind    jobctx.EventKind
	bodies  []string

	done    chan struct{}
	verdict verdict
	first   []byte // The output of a step that was saved before.
	err     error
}

func (w *runWrite) size() int {
	size := len(w.step.Output)
	for _, body := range w.bodies {
		size += len(body)
	}
	return size
}

// write returns once w has its verdict or its error.
func (r *runWriter) write(w *runWrite) {
	w.done = make(chan struct{})
	r.mu.Lock()
	r.queued = append(r.queued, w)
	if !r.writing {
		r.writing = true
		go r.drain()
	}
	r.mu.Unlock()
	<-w.done
}

func (r *runWriter) drain() {
	for batch := r.next(); batch != nil; batch = r.next() {
		r.commit(batch)
		for _, w := range batch {
			close(w.done)
		}
	}
}

func (r *runWriter) next() []*runWrite {
	r.mu.Lock()
	defer r.mu.Unlock()
	var n, size int
	for n < len(r.queued) && size < mostWriteBytes {
		size += r.queued[n].size()
		n++
	}
	if n == 0 {
		r.writing = false
		return nil
	}
	batch := r.queued[:n:n]
	r.queued = slices.Clone(r.queued[n:])
	return batch
}

func (r *runWriter) commit(batch []*runWrite) {
	err := r.sql.Batch(Urgent(context.Background()), func(b *pgx.Batch) {
		// One statement takes one step of each job.
		var rounds [][]*runWrite
		steps := map[string]int{}
		for _, w := range batch {
			if w.kind != "" {
				args := w.journal.args()
				args["length"], args["kind"], args["bodies"] = w.journal.lease, string(w.kind), w.bodies
				r.sql.Bind("add events", nil, args).QueueRow(b, &w.verdict)
				continue
			}
			round := steps[w.journal.holder.ID]
			steps[w.journal.holder.ID]++
			if round == len(rounds) {
				rounds = append(rounds, nil)
			}
			rounds[round] = append(rounds[round], w)
		}
		for _, round := range rounds {
			r.queueSteps(b, round)
		}
	})
	if AboutOneRow(err) && len(batch) > 1 {
		r.commit(batch[:len(batch)/2])
		r.commit(batch[len(batch)/2:])
		return
	}
	for _, w := range batch {
		w.err = err
		if err != nil {
			w.verdict = ""
		}
	}
}

func (r *runWriter) queueSteps(b *pgx.Batch, steps []*runWrite) {
	n := len(steps)
	ids, lives, names, outputs := make([]string, n), make([]string, n), make([]string, n), make([]string, n)
	tokens, micros := make([]int64, n), make([]int64, n)
	var length time.Duration
	for i, w := range steps {
		holder := w.journal.holder
		ids[i], tokens[i], lives[i] = holder.ID, holder.Token, holder.Life
		names[i], outputs[i], micros[i] = w.step.Name, string(w.step.Output), w.step.Took.Microseconds()
		length = w.journal.lease
	}
	args := Args{"ids": ids, "tokens": tokens, "lives": lives, "length": length, "names": names, "outputs": outputs, "micros": micros}
	var answer verdict
	var first []byte
	r.sql.Bind("save steps", nil, args).QueueEach(b, []any{&answer, &first}, func() error {
		steps[0].verdict, steps[0].first = answer, first
		steps = steps[1:]
		return nil
	})
}
