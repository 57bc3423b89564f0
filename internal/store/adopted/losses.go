package adopted

import (
	"sync"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/queue"
)

// So many outcomes may fail, with none recorded between them, before the fault
// is taken for the whole table's. A discarded write is seldom one row's fault.
const (
	tolerableDiscards = 3
	tolerableRefusals = 100
)

// losses tells a fault that keeps one row's outcome from being recorded from a
// fault that keeps them all. Only the second is a reason to stop claiming.
type losses struct {
	mu sync.Mutex
	// open has the unrecorded outcomes, each true once another row's has gone through since.
	open map[store.Lease]bool
}

// judge says of each failure that may be its row's own whether it is.
func (l *losses) judge(outcomes []store.Outcome, results []store.WriteResult) {
	l.mu.Lock()
	defer l.mu.Unlock()
	tolerance := map[int]int{}
	var recorded bool
	for i, result := range results {
		lease := outcomes[i].Lease
		switch {
		case result.Failure == nil:
			recorded = recorded || result.Status == store.Recorded
			delete(l.open, lease)
			continue
		case result.Failure.Cause == queue.WritesLost && result.Status != store.Hidden:
			tolerance[i] = tolerableDiscards
		case result.Alone && result.Failure.Cause != queue.RowsLocked:
			tolerance[i] = tolerableRefusals
		default:
			continue
		}
		if !l.open[lease] {
			l.open[lease] = false
		}
	}
	unexplained := 0
	for lease, alone := range l.open {
		if recorded {
			l.open[lease] = true
		} else if !alone {
			unexplained++
		}
	}
	for i, most := range tolerance {
		results[i].Alone = l.open[outcomes[i].Lease] || unexplained <= most
	}
}
