package alert

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/queue"
)

// storeLimit is short, because an alert does not wait for a database in trouble.
const storeLimit = time.Second

// A Store owns a subject's record.
type Store interface {
	// Update merges a copy into the record, applies a change and returns the result. It may call change again.
	Update(ctx context.Context, known Record, change func(*Record)) (Record, error)
}

// A Keeper is one worker's way to a record. While the store fails it works on its own copy, which it stores afterwards.
type Keeper struct {
	Subject  Subject
	Store    Store
	Channels *Set
	Logger   *slog.Logger
	// Attempted hears the outcome of each attempt at a message.
	Attempted func(channel Name, delivered bool)
	// Verdict, if set, is the worker's latest. It gives messages the present counts.
	Verdict func() queue.Verdict
	// HasWorkflow, if set, reports whether an Incident workflow can be relied on to send.
	HasWorkflow func() bool

	updating sync.Mutex
	updated  wait.Signal

	mu          sync.Mutex
	record      Record
	storedSince time.Time // Zero while the store fails.
}

// Record returns the worker's copy, and whether the store has all of it.
func (k *Keeper) Record() (record Record, stored bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	record = k.record.Clone()
	record.Subject = k.Subject
	return record, !k.storedSince.IsZero()
}

// Update takes in another copy of the record and applies a change, which may be
// called several times. It returns the result, and whether that is stored.
func (k *Keeper) Update(ctx context.Context, other Record, change func(*Record)) (Record, bool) {
	k.updating.Lock()
	defer k.updating.Unlock()
	now := time.Now()
	apply := func(r *Record) {
		change(r)
		if open := r.Open(); open != nil && open.Last(EventPolicy).At.IsZero() {
			open.Follow(k.Channels.Policy(), now)
		}
	}
	known, _ := k.Record()
	known.Merge(other)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeLimit)
	defer cancel()
	record, err := k.Store.Update(ctx, known, func(r *Record) {
		r.supersede(now)
		apply(r)
	})
	if err != nil { // The queue's checks report what is wrong with the database.
		record = known
		apply(&record)
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	defer k.updated.Notify()
	k.record = record.Clone()
	if err != nil {
		k.storedSince = time.Time{}
		return record, false
	}
	k.record.Trim(now)
	if k.storedSince.IsZero() {
		k.storedSince = now
	}
	return record, true
}
