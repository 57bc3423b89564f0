package supervisor

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
	"github.com/canaryq/canaryq/workflows"
)

// incidents is what the worker knows of the queue's incidents, so that it can
// carry one on, or open the next, under the key that everyone else would use.
type incidents struct {
	// open is the incident that is open, or the one that this worker has proposed.
	open *alert.Incident
	// inTemporal means that open came from the Incident workflow.
	inTemporal bool
	// unfinished has a copy of each incident that Temporal has, until its workflow is seen to have ended.
	unfinished []alert.Incident
	// ended is one that the workflow has resolved, and PostgreSQL may still show as open.
	ended *alert.Incident
	// direct lists the keys that this worker has yet to hand back.
	direct []string
	// latest is the key of the last incident in PostgreSQL, and read says that it has been asked.
	latest string
	read   bool
}

func (s *Supervisor) updateIncidents(change func(*incidents)) incidents {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.incidents)
	return s.incidents
}

func (s *Supervisor) knownIncidents() incidents { return s.updateIncidents(func(*incidents) {}) }

// propose names the incident that a verdict calls for, if any. The workflow opens
// it under that key, and so does this worker if the workflow cannot be reached.
func (s *Supervisor) propose(verdict queue.Verdict) *alert.Incident {
	if !verdict.Alarming() {
		return nil
	}
	database := cmp.Or(s.remembered().database(), s.Monitor.Database()) // A worker that has only just started remembers none.
	return s.updateIncidents(func(i *incidents) {
		if i.open != nil {
			return
		}
		key := workflows.IncidentKey(verdict.State, time.Now(), uuid.NewString())
		if verdict.State == queue.Unreachable && i.read && (verdict.Cause == queue.NoConnection || s.Monitor.Verdict().Cause == queue.NoConnection) {
			// Workers that have lost both servers cannot agree on a key, so each derives the same one.
			sum := sha256.Sum256([]byte(database + "/" + s.Queue + "/" + i.latest))
			key = fmt.Sprintf("%s-%x", queue.Unreachable, sum[:8])
		}
		i.open, i.inTemporal = &alert.Incident{Key: key, Verdict: verdict}, false
	}).open
}

// SentDirectly reports whether this worker has yet to hand the incident back to Temporal.
func (s *Supervisor) SentDirectly(key string) bool {
	return slices.Contains(s.knownIncidents().direct, key)
}

// followIncident keeps a copy of the open incident's progress.
func (w *watcher) followIncident(ctx context.Context, run starter.Run) error {
	key := run.Memo.Incident
	known := w.updateIncidents(func(i *incidents) {
		if i.open == nil || i.open.Key == key || slices.Contains(i.direct, i.open.Key) {
			return
		}
		// One that was only proposed is forgotten with its trouble.
		if i.open.Key == run.Memo.Resolved || i.inTemporal && run.Memo.State.Healthy() || run.Verdict.Cause == queue.StopAsked {
			i.ended, i.latest, i.open = i.open, i.open.Key, nil
		} else if !i.inTemporal && w.Monitor.Verdict().Healthy() {
			i.open = nil
		}
	})
	running, err := w.followUnfinished(ctx, run)
	current := slices.IndexFunc(running, func(incident alert.Incident) bool { return incident.Key == key })
	if current < 0 {
		return err
	}
	open := &running[current]
	// The memo has no room for all of the verdict. The first one stays, or each check would store the incident anew.
	if known.open != nil && known.open.Verdict.SameNews(open.Verdict) && known.open.Verdict.Worker != "" {
		open.Verdict = known.open.Verdict
	} else if own := w.Monitor.Verdict(); own.SameNews(open.Verdict) {
		open.Verdict = own
	}
	if open.Resolution == "" {
		w.updateIncidents(func(i *incidents) { i.open, i.inTemporal = open, true })
	}
	return nil
}
