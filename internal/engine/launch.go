package engine

import "sync"

// A launcher starts a batch of attempts without making a goroutine for each,
// because growing their fresh stacks would take a quarter of a worker's time.
// A goroutine that finishes a job takes the next. Each one also starts a spare
// before its first job, so that no job waits behind a slow handler.
type launcher struct {
	run      func(*attempt)
	allTaken chan struct{}

	mu      sync.Mutex
	waiting []*attempt
}

// startAll returns once every attempt has begun. By then the quick ones have
// ended, so the next claim is for many slots and not for the first one free.
func startAll(attempts []*attempt, run func(*attempt)) {
	if len(attempts) == 0 {
		return
	}
	l := &launcher{run: run, allTaken: make(chan struct{}), waiting: attempts}
	go l.work()
	<-l.allTaken
}

func (l *launcher) work() {
	for a := l.take(true); a != nil; a = l.take(false) {
		l.run(a)
	}
}

func (l *launcher) take(asSpare bool) *attempt {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) == 0 {
		return nil
	}
	a := l.waiting[0]
	l.waiting[0], l.waiting = nil, l.waiting[1:]
	if len(l.waiting) == 0 {
		close(l.allTaken)
	} else if asSpare {
		go l.work()
	}
	return a
}
