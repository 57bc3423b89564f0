package monitor

import (
	"context"
	"time"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
)

// holdMemory spaces the searches for a limit that does not move, as each visits every group.
type holdMemory struct {
	hold health.Hold
	next time.Time
}

func (m *Monitor) readHold(ctx context.Context, e *health.Evidence) (err error) {
	table, _ := m.Table()
	observer, ok := table.Observer().(store.LimitObserver)
	memory := &m.memory.flow.hold
	switch {
	case !ok || !e.Snapshot.Limited || m.MaxWait <= 0:
		*memory = holdMemory{}
	case !e.Now.Before(memory.next):
		began := time.Now()
		memory.hold, err = observer.LongestHold(ctx)
		// Wait until the longest hold could pass MaxWait, and longer if the search was slow.
		memory.next = e.Now.Add(max(50*time.Since(began), min(m.MaxWait-memory.hold.For, time.Minute)))
	}
	e.Hold = memory.hold
	return err
}
