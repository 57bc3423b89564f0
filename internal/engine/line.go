package engine

import "time"

// Claimed jobs stand in the engine's line until a goroutine takes them, which is at
// once unless they were claimed ahead. Growing a fresh stack for each job would take
// a quarter of a worker's time, so a goroutine that finishes a job takes the next.
// One spare goroutine is always on its way, so that no job waits behind a slow handler.

// lineUp adds held attempts that have their payloads, which take the place of the bytes reserved for them.
func (e *Engine) lineUp(attempts []*attempt, reserved int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	var bytes int
	for _, a := range attempts {
		a.size = max(len(a.payload), a.size)
		bytes += a.size
	}
	e.Shared.adjust(len(attempts), bytes-reserved)
	if len(attempts) > 0 {
		e.line = append(e.line, attempts...)
		e.limitWait(attempts[len(attempts)-1])
		e.moveLine()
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
	return min(e.Concurrency-e.running, 2*e.Concurrency-e.unsettled()+len(e.line))
}

func (e *Engine) unsettled() int { return len(e.held) - min(e.work.Unwritten, mostSetAside) }

// lineMoves reports whether the first job in line can start. It needs the engine's mutex.
func (e *Engine) lineMoves() bool { return len(e.line) > 0 && (!e.line[0].ahead || e.room() > 0) }

// moveLine sends a goroutine for the first job in line. While the line moves, outcomes
// gather, so that one write takes them all and the next claim is for many slots.
// It needs the engine's mutex.
func (e *Engine) moveLine() {
	switch moves := e.lineMoves(); {
	case moves && !e.spare:
		e.spare = true
		select {
		case e.spareWanted <- struct{}{}:
		default:
			go e.takeJobs()
		}
	case !moves && len(e.outcomes) > 0:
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

// next begins the first attempt in line, if it can start.
func (e *Engine) next(isSpare bool) *attempt {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.spare = e.spare && !isSpare
	defer e.moveLine()
	for e.lineMoves() {
		a := e.line[0]
		if e.line[0], e.line = nil, e.line[1:]; len(e.line) == 0 {
			wake(e.roomMade)
			e.Progressed.Notify()
		}
		if a.unwanted || a.ahead && !a.probe && !e.gates.isOpen(a.route) {
			e.leaveLine(a)
			continue
		}
		a.began = time.Now()
		e.lastStart = max(e.lastStart+1, a.began.UnixNano())
		a.number, a.ctx.deadline = e.lastStart, a.began.Add(a.Timeout)
		a.abandonAt = a.ctx.deadline.Add(cancelGrace)
		e.running++
		e.tally.Started++
		return a
	}
	return nil
}

// leaveLine gives back a job that was taken out of the line. It needs the engine's mutex.
func (e *Engine) leaveLine(a *attempt) {
	a.payload, a.extras = nil, nil
	e.Shared.adjust(-1, -a.size)
	e.queueOutcome(a, a.unstarted())
}
