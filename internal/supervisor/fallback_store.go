package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
)

var errNoDatabase = errors.New("the last check could not reach the database")

// inStore runs a statement briefly, and not at all if the database is known to be down.
func (f *fallback) inStore(ctx context.Context, do func(context.Context) error) error {
	if f.Monitor.Verdict().Cause == queue.NoConnection {
		return errNoDatabase
	}
	ctx, cancel := context.WithTimeout(ctx, storeLimit)
	defer cancel()
	return do(ctx)
}

func (f *fallback) save(ctx context.Context, incident alert.Incident, next custody) (stored storedIncidents, err error) {
	err = f.inStore(ctx, func(ctx context.Context) error {
		stored, err = incidentStore{f.DB, f.Queue, f.Worker}.save(ctx, incident, next)
		return err
	})
	return stored, err
}

// leave gives up this worker's incidents, so that another goes on without waiting out the lease.
func (f *fallback) leave(ctx context.Context) {
	finish(ctx, f.senders)
	for _, sender := range f.senders {
		_, _ = f.save(ctx, sender.Incident(), forAnyone) // Failing that, the lease runs out.
	}
}

// adoptAbandoned reads the stored incidents, and takes on those whose sender has
// died. While Temporal is away, PostgreSQL also says which incident is open.
func (f *fallback) adoptAbandoned(ctx context.Context, away bool) {
	f.readAt = time.Now()
	var stored []queues.Incident
	if f.inStore(ctx, func(ctx context.Context) (err error) { stored, err = queues.Incidents(ctx, f.DB, f.Queue); return err }) != nil {
		return
	}
	known := f.updateIncidents(func(i *incidents) {
		if i.read = true; len(stored) > 0 {
			i.latest = stored[0].Key
		}
	})
	for _, row := range stored {
		incident, ok := decode(row)
		if !ok || slices.Contains(known.direct, row.Key) {
			continue
		}
		if row.Direct && row.Sender == "" {
			f.takeOn(ctx, incident)
		}
		memo := f.state().run.Memo
		f.updateIncidents(func(i *incidents) {
			same := i.open != nil && i.open.Key == row.Key
			switch {
			case !row.Open && same:
				i.open = nil
			case row.Open && away && (row.Direct || row.Key != memo.Resolved && (i.open == nil || !i.inTemporal)):
				// The stored one is newer than what this worker last heard from Temporal, or all that it knows.
				i.open, i.inTemporal = &incident, !row.Direct
			case row.Open && !away && !row.Direct && !same && memo.Format != 0 && memo.State.Healthy() && memo.Incident == "" && i.ended == nil:
				i.ended = &incident // It ended while no worker was there to note it.
			}
		})
	}
}

// copyOpenIncident keeps PostgreSQL's copy up to date, for a worker that starts while Temporal is away.
func (f *fallback) copyOpenIncident(ctx context.Context) {
	known := f.knownIncidents()
	if known.ended != nil {
		ended := *known.ended
		ended.Resolution, ended.ResolvedAt = f.resolution(ended.Verdict), time.Now().UTC()
		if _, err := f.save(ctx, ended, forNoWorker); err == nil {
			f.updateIncidents(func(i *incidents) {
				i.ended = nil
				// Temporal may have lost it before its channels were told.
				if _, kept := i.copyOf(ended.Key); !kept && ended.Progress.MayKnow() {
					i.keepCopy(ended)
				}
			})
		}
	}
	if known.open == nil || !known.inTemporal {
		return
	}
	if encoded, err := json.Marshal(known.open); err == nil && string(encoded) != f.copied {
		if _, err := f.save(ctx, *known.open, forNoWorker); err == nil {
			f.copied = string(encoded)
		}
	}
}
