package supervisor

import (
	"fmt"
	"sync"
	"sync/atomic"

	sdk "go.temporal.io/sdk/worker"
)

// A Poller is a Temporal worker that starts once Temporal answers, and again if
// the SDK gives up, as it does when the namespace is deleted.
type Poller struct {
	// New makes the worker, with fail as its OnFatalError.
	New func(fail func(error)) sdk.Worker

	mu      sync.Mutex
	worker  sdk.Worker
	failed  *atomic.Bool
	stopped bool
}

// Ensure starts polling, unless that is going on.
func (p *Poller) Ensure() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped || p.worker != nil && !p.failed.Load() {
		return nil
	}
	failed := new(atomic.Bool)
	worker := p.New(func(error) { failed.Store(true) }) // The SDK then stops the worker itself.
	if err := worker.Start(); err != nil {
		return fmt.Errorf("poll Temporal: %w", err)
	}
	p.worker = worker
	p.failed = failed
	return nil
}

// Stop ends the polling for good.
func (p *Poller) Stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
	if p.worker != nil {
		p.worker.Stop()
	}
}
