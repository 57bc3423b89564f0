package supervisor

import (
	"cmp"
	"context"
	"errors"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/queue"
)

// identities is what is remembered of the queue's table. The workflow's memory
// tells a worker that its database is not the queue's. PostgreSQL's lets it start
// without Temporal, and outlives a workflow that is lost.
type identities struct {
	workflow   queue.Identity
	registered queue.Identity
	// loaded and read say that PostgreSQL and the workflow have been asked.
	loaded, read bool
}

// database is the one that the queue is known to live in, or "" if it has not run yet.
func (i identities) database() string { return cmp.Or(i.workflow.Database, i.registered.Database) }

// expected returns the identity that is remembered for the table found. It is
// zero if none is, as for a new queue or a new mapping.
func (i identities) expected(found queue.Identity) queue.Identity {
	switch {
	case i.workflow.Database != "" && (i.workflow.Database != found.Database || i.workflow.Table == found.Table):
		return i.workflow
	case i.registered.Database == found.Database && i.registered.Table == found.Table:
		return i.registered
	case i.registered.Database != found.Database && i.workflow.Database == "":
		return i.registered
	default:
		return queue.Identity{}
	}
}

// vouchFor reports whether the table found is in the queue's database, and no copy of another.
// A queue of which neither remembers anything is new, and lives where it is first found.
func (i identities) vouchFor(found queue.Identity) bool {
	isNew := i.loaded && i.read && i.database() == ""
	return found.Database != "" && (isNew || found.Database == i.database() && found.Differs(i.expected(found)) == "")
}

func (s *Supervisor) remembered() identities {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.identities
}

// Expected returns the identity that is remembered for the table found, or zero.
func (s *Supervisor) Expected(found queue.Identity) queue.Identity {
	return s.remembered().expected(found)
}

// Load reads what PostgreSQL remembers. Until it has, the worker offers the workflow no identity.
func (s *Supervisor) Load(ctx context.Context) {
	if s.remembered().loaded {
		return
	}
	registered, err := queues.Registered(ctx, s.DB, s.Queue, s.TemporalName)
	if err != nil && store.Classify(err).Cause == queue.NoConnection {
		return
	}
	store.WarnOfRefusal(s.Logger, "cannot read where this queue has run before", err)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.identities.loaded {
		s.identities.registered = registered
		s.identities.loaded = true
	}
}

// remember takes in what the workflow remembers, and reports whether that is news.
func (s *Supervisor) remember(identity queue.Identity) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if identity.Database == "" || identity == s.identities.workflow {
		return false
	}
	s.identities.workflow = identity
	s.Engine.Arrived.Notify() // It may have been waiting for this.
	return true
}

func (s *Supervisor) noteWorkflowRead() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.identities.read = true
}

// register copies the table's identity to PostgreSQL, once nothing that is remembered speaks against it.
func (s *Supervisor) register(ctx context.Context) {
	s.Load(ctx)
	known := s.remembered()
	verdict := s.Monitor.Verdict()
	found := verdict.Identity
	if !known.loaded || found == known.registered || !known.vouchFor(found) || !s.state().caughtUp || verdict.Cause == queue.ReadOnly {
		return
	}
	if err := queues.Register(ctx, s.DB, s.Queue, s.TemporalName, found); err != nil {
		store.WarnOfRefusal(s.Logger, "cannot record where this queue runs, so no worker can start it without Temporal", err)
		wait.Sleep(ctx, queues.PresenceEvery)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.identities.registered = found
	s.Engine.Arrived.Notify()
}

var (
	errOtherDatabase = errors.New("this worker's database is not known to be the queue's")
	errNoDatabase    = errors.New("this worker's last check could not reach the database")
)

// OwnDatabase returns the database, unless it is down, or may be another than the queue's, where a write would be lost.
func (s *Supervisor) OwnDatabase() (*store.DB, error) {
	want := s.remembered().database()
	found := s.Monitor.Verdict().Identity.Database
	cause := s.Monitor.Verdict().Cause
	switch {
	case want != "" && found != "" && found != want:
		return nil, errOtherDatabase
	case cause == queue.NoConnection || cause == queue.LoginRefused:
		return nil, errNoDatabase
	default:
		return s.DB, nil
	}
}

// Admitted reports whether the last check has shown that the database is the queue's.
func (s *Supervisor) Admitted() bool {
	known := s.remembered()
	found := s.Monitor.Verdict().Identity.Database
	return found != "" && found == known.database() && s.state().caughtUp
}
