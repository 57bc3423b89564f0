package engine

import (
	"time"

	"github.com/canaryq/canaryq/internal/engine/rules"
)

// Claimed jobs are pending until a goroutine takes them, in order, which is at
// once unless they were prefetched. Growing a fresh stack for each job would take
// a quarter of a worker's time, so a goroutine that finishes a job takes the next.
// One spare goroutine is always on its way, so that no job waits behind a slow handler.

// dispatch adds held attempts that have their payloads, which take the place of the bytes reserved for them.
func (e *Engine) dispatch(attempts []*attempt, reserved int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	var bytes int
	for _, a := range attempts {
		a.size = max(len(a.payload), a.size)
		bytes += a.size
	}
	e.Shared.adjust(len(attempts), bytes-reserved)
	if len(attempts) > 0 && attempts[0].patience > 0 {
		e.reserved += len(attempts)
		e.loop.offer(attempts)
	} else if len(attempts) > 0 {
		e.pending = append(e.pending, attempts...)
		e.limitWait(attempts[len(attempts)-1])
		e.beginNext()
	}
}

// room is how many more jobs may start. It needs the engine's mutex.
//
// A slot is free as soon as its handler returns, but no more than a second set of
// outcomes may wait to be written: a crash would run them all again. Those that
// their own rows refuse do not count, or a few would hold up the rest.
func (e *Engine) room() int {
	if e.halted {
		return 0
	}
	return min(e.Concurrency-e.running-e.reserved, 2*e.Concurrency-e.unrecorded()+len(e.pending))
}

// unrecorded counts the held jobs, less those set aside.
func (e *Engine) unrecorded() int { return len(e.held) - min(e.work.Unwritten, mostSetAside) }

// canBegin reports whether the first pending job can start. It needs the engine's mutex.
func (e *Engine) canBegin() bool {
	return len(e.pending) > 0 && (!e.pending[0].prefetched || e.room() > 0)
}

// beginNext sends a goroutine for the first pending job. If none can begin, it has
// the outcomes written that have gathered meanwhile. It needs the engine's mutex.
func (e *Engine) beginNext() {
	switch can := e.canBegin(); {
	case can && !e.spare:
		e.spare = true
		select {
		case e.spareWanted <- struct{}{}:
		default:
			go e.takeJobs()
		}
	case !can && len(e.outcomes) > 0:
		wake(e.outcomesAdded)
	}
}

// keepIdle is how long a goroutine waits to be wanted again.
const keepIdle = time.Second

func (e *Engine) takeJobs() {
	for {
		for a := e.next(true); a != nil; a = e.next(false) {
			e.run(a)
		}
		select {
		case <-e.spareWanted:
		case <-e.stopped:
			return
		case <-time.After(keepIdle):
			return
		}
	}
}

// next begins the first pending attempt, if it can start.
func (e *Engine) next(isSpare bool) *attempt {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.spare = e.spare && !isSpare
	defer e.beginNext()
	for e.canBegin() {
		a := e.pending[0]
		if e.pending[0], e.pending = nil, e.pending[1:]; len(e.pending) == 0 {
			wake(e.roomMade)
			e.Progressed.Notify()
		}
		if a.unwanted || a.prefetched && !a.probe && !e.gates.isOpen(a.route) {
			e.giveBackPending(a)
			continue
		}
		e.begin(a, true)
		return a
	}
	return nil
}

// startReserved starts an attempt that has waited for the loop.
func (e *Engine) startReserved(a *attempt, direct bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.reserved--
	if a.unwanted {
		e.giveBackPending(a)
		e.loop.noteEnding(a.ticket, Ending{Outcome: rules.Released})
		return
	}
	e.begin(a, direct)
	go e.run(a)
}

func (e *Engine) begin(a *attempt, direct bool) {
	a.began = time.Now()
	e.lastStart = max(e.lastStart+1, a.began.UnixNano())
	a.number, a.ctx.deadline = e.lastStart, a.began.Add(a.Timeout)
	a.abandonAt = a.ctx.deadline.Add(cancelGrace)
	e.running++
	e.tally.Started++
	if direct {
		e.tally.Direct++
	}
}

// giveBackPending gives back a job that was taken from the pending ones. It needs the engine's mutex.
func (e *Engine) giveBackPending(a *attempt) {
	a.payload, a.extras = nil, nil
	e.Shared.adjust(-1, -a.size)
	e.queueOutcome(a, a.unstarted())
}
