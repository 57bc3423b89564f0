package store

import (
	"context"

	"github.com/canaryq/canaryq/internal/health"
)

// A Watcher is the Observer of a table that another program works. Its
// snapshots hold the front of each lane.
type Watcher interface {
	Observer
	// Running lists the rows that are marked as running. Where no index leads to
	// them, it takes one step of a search and returns where the next one starts.
	Running(ctx context.Context, from Search) ([]health.RunningRow, Search, error)
}

// A Search goes through a table a few pages at a time. The zero value starts one.
type Search struct {
	Page  int64
	Pages int64    // The table's length when this pass began.
	Found []string // The tuple ids of what it has found, which each step reads again.
}
