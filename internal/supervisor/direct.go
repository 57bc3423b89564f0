package supervisor

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/telemetry"
)

// This file has what the two senders that need no Temporal share: the [fallback] and
// the [UnattendedWatcher]. Each keeps its incidents in PostgreSQL, under a lease
// that lets one worker send at a time.

// finishLimit is how long a stopping worker waits for the alerts that it has under way.
const finishLimit = 2 * time.Second

// newSender continues an incident through a worker's own channels.
func newSender(name string, incident alert.Incident, channels *alert.Set, logger *slog.Logger, metrics *telemetry.Telemetry) *alert.Sender {
	return alert.NewSender(name, incident, channels.Policy(), func(ctx context.Context, channel alert.Name, message alert.Message) error {
		err := channels.Notify(context.WithoutCancel(ctx), channel, message)
		metrics.AlertDelivered(name, string(channel), err == nil)
		if err != nil { // If no channel works, the log is all there is.
			logger.ErrorContext(ctx, "alert not delivered", "channel", channel, "incident", message.Incident,
				"state", message.Verdict.State, "summary", message.Verdict.Summary, "error", err)
		}
		return err
	})
}

// finish lets the senders' attempts end, since the next worker would repeat any that it finds unrecorded.
func finish(ctx context.Context, senders []*alert.Sender) {
	ctx, cancel := context.WithTimeout(ctx, finishLimit)
	defer cancel()
	for _, sender := range senders {
		sender.Finish(ctx)
	}
}

// A custody says who is to deliver the rest of a stored incident's messages.
type custody int

const (
	heldHere    custody = iota // This worker, which takes or renews the lease.
	forAnyone                  // Whichever worker takes the lease next.
	forNoWorker                // The Incident workflow, or nobody if all is delivered.
)

// An incidentStore saves the incidents that are stored under one name.
type incidentStore struct {
	db           *store.DB
	name, worker string
}

// save returns what is stored afterwards, which shows whether another worker holds the lease.
func (s incidentStore) save(ctx context.Context, incident alert.Incident, next custody) (storedIncidents, error) {
	encoded, err := json.Marshal(incident)
	if err != nil {
		return nil, err
	}
	row := queues.Incident{
		Key: incident.Key, OpenedAt: cmp.Or(incident.Progress.OpenedAt, time.Now()), Open: incident.Resolution == "",
		Direct: next != forNoWorker, Progress: encoded,
	}
	if next == heldHere {
		row.Sender = s.worker
	}
	return queues.SaveIncident(ctx, s.db, s.name, s.worker, row)
}

type storedIncidents []queues.Incident

func (s storedIncidents) has(key string) bool {
	return slices.ContainsFunc(s, func(row queues.Incident) bool { return row.Key == key })
}

func (s storedIncidents) heldBy(worker, key string) bool {
	return slices.ContainsFunc(s, func(row queues.Incident) bool { return row.Key == key && row.Sender == worker })
}

func decode(row queues.Incident) (incident alert.Incident, ok bool) {
	ok = json.Unmarshal(row.Progress, &incident) == nil
	return incident, ok
}
