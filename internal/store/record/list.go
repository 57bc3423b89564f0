package record

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/store"
)

// Keep is how long an incident stays on record after its end.
const Keep = 90 * 24 * time.Hour

// An Entry is an incident with all its events.
type Entry struct {
	alert.Subject
	alert.Incident
}

// A Filter chooses incidents. An empty queue or key admits any.
type Filter struct {
	Queue, Key string
	Limit      int
}

const listSQL = `
	SELECT jsonb_build_object('queue', queue, 'unattended', unattended, 'key', key, 'opened_at', opened_at, 'events', ARRAY(
		SELECT event
		FROM canaryq.incident_events e
		WHERE e.queue = i.queue AND e.key = i.key
		ORDER BY (event ->> 'at')::timestamptz, number))
	FROM (
		SELECT *
		FROM canaryq.incidents
		WHERE @queue::text IN ('', queue) AND @key::text IN ('', key) AND (ended_at IS NULL OR ended_at > now() - @keep::interval)
		ORDER BY ended_at IS NOT NULL, opened_at DESC
		LIMIT @limit
	) i
	ORDER BY ended_at IS NOT NULL, opened_at DESC`

// List returns incidents whole: the open ones first, and then the newest.
func (s Store) List(ctx context.Context, filter Filter) ([]Entry, error) {
	args := store.Args{"queue": filter.Queue, "key": filter.Key, "limit": filter.Limit, "keep": Keep}
	return store.Rows(ctx, s.DB.Unfiltered(listSQL, args), pgx.RowTo[Entry])
}

// Warned lists the queues with an active warning that nobody works them.
func (s Store) Warned(ctx context.Context) ([]string, error) {
	const sql = `SELECT DISTINCT queue FROM canaryq.incidents WHERE unattended AND active_until > now()`
	return store.Rows(ctx, s.DB.Unfiltered(sql, nil), pgx.RowTo[string])
}

// A subject's latest incident stays, since the next key follows from its key.
const pruneSQL = `
	DELETE FROM canaryq.incidents i
	WHERE ended_at < now() - @keep::interval
		AND EXISTS (SELECT FROM canaryq.incidents WHERE queue = i.queue AND unattended = i.unattended AND opened_at > i.opened_at)`

// Prune removes the incidents that are past [Keep].
func (s Store) Prune(ctx context.Context) error {
	return s.DB.Unfiltered(pruneSQL, store.Args{"keep": Keep}).Exec(ctx)
}
