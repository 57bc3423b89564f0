package queues

import (
	"context"
	"slices"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/own"
	"github.com/canaryq/canaryq/queue"
)

// Unattended lists the queues that may have work and that nobody answers for,
// as they have no live worker or were stopped. It also returns those that are served.
func Unattended(ctx context.Context, db *store.DB) (names, served []string, err error) {
	var others []string
	err = db.Unfiltered(`
		WITH served AS (SELECT queue FROM canaryq.workers WHERE `+seenLatelySQL+`
			EXCEPT SELECT queue FROM canaryq.stops WHERE cause = @asked)
		SELECT ARRAY(TABLE served), ARRAY(
			SELECT queue FROM canaryq.mappings UNION SELECT queue FROM canaryq.schedules WHERE next_run_at < now() EXCEPT TABLE served)`,
		store.Args{"asked": string(queue.StopAsked)}).ScanRow(ctx, &served, &others)
	if err != nil {
		return nil, nil, err
	}
	names, err = own.Wanting(ctx, db, served)
	names = append(names, others...)
	slices.Sort(names)
	slices.Sort(served)
	return slices.Compact(names), served, err
}
