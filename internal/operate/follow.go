package operate

import (
	"context"

	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/server/access"
	"github.com/canaryq/canaryq/internal/store"
)

// A Followed job is one whose state and stream the caller may read.
type Followed struct {
	// Table is the queue of an adopted table, and empty for canaryq.jobs.
	Table string
	store.Head
}

var errOtherJob = refusal.Forbidden.Errorf("the job token is for another job")

// Follow finds a job in any state, in canaryq.jobs or an adopted table. With a job token, it finds only that job.
func (s *Service) Follow(ctx context.Context, typedQueue, id string) (Followed, error) {
	name := s.QueueOr(typedQueue)
	grant, limited := access.GrantFrom(ctx)
	if limited && typedQueue == "" {
		name = grant.Table
	}
	open, isRecent := s.tables.recent(name)
	// A token says which table to expect. That spares a crowd of readers who come back after a restart.
	if !isRecent || !limited || open.name() != grant.Table {
		var err error
		if open, err = s.tables.read(ctx, s.DB, name); err != nil {
			return Followed{}, err
		}
	}
	switch {
	case limited && open.name() != grant.Table:
		return Followed{}, errOtherJob
	case open.records.Watch():
		return Followed{}, refusal.Conflict.Errorf("queue %s only watches %s, so its jobs have no stream", name, open.records.AdoptedTable())
	}
	head, err := open.table.Streams().Head(ctx, id, limited)
	switch {
	case err != nil && !store.BadValue(err):
		return Followed{}, err
	case limited && head.ID != grant.ID && id != grant.ID:
		return Followed{}, errOtherJob
	case head.State != "":
		return Followed{open.name(), head}, nil
	case err != nil && open.name() == "":
		return Followed{}, refusal.Missing.Errorf("%.100q is not the id of a job; for an adopted table, name its queue", id)
	default:
		return Followed{}, refusal.Missing.Errorf(
			"there is no job %.100q: it may never have been committed, be past its retention, or be hidden from the server's role", id)
	}
}

// Head reads a followed job again, with its result.
func (s *Service) Head(ctx context.Context, table, id string) (store.Head, error) {
	streams, err := s.streams(ctx, table)
	if err != nil {
		return store.Head{}, err
	}
	return streams.Head(ctx, id, true)
}

func (s *Service) streams(ctx context.Context, table string) (streams store.Streams, err error) {
	open, found := s.tables.recent(table)
	if !found {
		open, err = s.tables.read(ctx, s.DB, table)
	}
	switch {
	case err != nil:
		return streams, err
	case open.name() != table || open.records.Watch():
		return streams, refusal.Conflict.Errorf("queue %s no longer works an adopted table", table)
	default:
		return open.table.Streams(), nil
	}
}
