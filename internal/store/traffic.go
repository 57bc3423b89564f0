package store

import (
	"context"

	"github.com/canaryq/canaryq/internal/health"
)

// Traffic reads what a snapshot leaves out of a queue's comings and goings. Each
// reading takes a bounded number of rows, and is made only when a verdict hangs on it.
type Traffic interface {
	// Depth looks behind the front of a long line.
	Depth(ctx context.Context) (health.Depth, error)
	// Successes sums up the latest jobs to be done, by kind, if the table says.
	Successes(ctx context.Context) ([]health.Success, error)
	// Arrivals finds the newest job.
	Arrivals(ctx context.Context) (health.Arrivals, error)
}
