package engine

import "sync"

// A launcher starts a batch of attempts without a goroutine for each. Each goroutine
// starts the next as it takes its first attempt, so a spare is always on its way:
// none waits behind a slow handler, while quick ones share a few stacks.
// Growing a fresh stack for each would be a quarter of a worker's time.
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
