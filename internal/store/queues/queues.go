// Package queues holds what PostgreSQL knows of each queue besides its jobs: its
// mapping, its orders, its workers and its schedules.
package queues

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/adopted"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/own"
	"github.com/canaryq/canaryq/migrations"
)

// PresenceEvery is how often a worker calls [Present]. It counts as gone
// when it has missed two calls.
const PresenceEvery = 10 * time.Second

// Settings are what the canaryq schema holds about one queue.
type Settings struct {
	Name     string
	Paused   bool
	Revision int64            // Zero unless the queue has a mapping.
	Mapping  *mapping.Mapping // Nil for canaryq.jobs.

	Workers int
	// Kinds are those that live workers handle, unless one handles AnyKind.
	Kinds   []string
	AnyKind bool
}

// Watch reports whether another program works the queue's table.
func (q Settings) Watch() bool { return q.Mapping != nil && q.Mapping.Watch }

// Read reads a queue's settings. A policy on them is an error: a hidden
// mapping would leave the worker idle at the wrong table.
func Read(ctx context.Context, db *store.DB, name string) (Settings, error) {
	queue := Settings{Name: name}
	var version int
	var stored []byte
	err := db.ScanRow(ctx, store.TxSettings{RefusePolicies: true}, `
		WITH live AS (SELECT kinds FROM canaryq.workers WHERE queue = @queue AND seen_at > now() - @gone::interval)
		SELECT (SELECT max(version_id) FROM canaryq.schema_version), NOT `+store.NotPausedSQL+`, coalesce(revision, 0), mapping,
			(SELECT count(*) FROM live), ARRAY(SELECT DISTINCT unnest(kinds) FROM live), EXISTS (SELECT FROM live WHERE kinds IS NULL)
		FROM (SELECT) one LEFT JOIN canaryq.mappings ON queue = @queue`,
		pgx.NamedArgs{"queue": name, "gone": PresenceEvery * 5 / 2},
		&version, &queue.Paused, &queue.Revision, &stored, &queue.Workers, &queue.Kinds, &queue.AnyKind)
	switch {
	case err != nil:
		return queue, err
	case version < migrations.Latest: // A newer one may be worked until the deploy that follows it.
		return queue, &store.SchemaError{Version: version}
	case stored != nil:
		if err := json.Unmarshal(stored, &queue.Mapping); err != nil {
			return queue, fmt.Errorf("read the mapping of queue %s: %w", name, err)
		}
		if queue.Mapping.Version > mapping.Version {
			return queue, &store.MappingError{Queue: name, Version: queue.Mapping.Version}
		}
	}
	return queue, nil
}

// Table returns the table that the queue works.
func Table(db *store.DB, queue Settings) store.Table {
	if queue.Mapping == nil {
		return own.New(db, queue.Name)
	}
	return adopted.New(db, queue.Name, queue.Revision, *queue.Mapping)
}

// AuditTarget says what to audit for a queue.
func AuditTarget(ctx context.Context, db *store.DB, name string) (doctor.Target, error) {
	if err := db.CheckSchema(ctx); err != nil {
		return doctor.Target{}, err
	}
	queue, err := Read(ctx, db, name)
	return Table(db, queue).Observer().AuditTarget(), err
}

// SetPaused stops or resumes claims for every worker of the queue.
func SetPaused(ctx context.Context, db *store.DB, queue string, paused bool) error {
	sql := `DELETE FROM canaryq.pauses WHERE queue = @queue`
	if paused {
		sql = `INSERT INTO canaryq.pauses (queue) VALUES (@queue) ON CONFLICT DO NOTHING`
	}
	return db.Exec(ctx, store.TxSettings{RefusePolicies: true}, sql, pgx.NamedArgs{"queue": queue})
}

// Present records that a worker serves the queues. Nil kinds are all kinds.
func Present(ctx context.Context, db *store.DB, worker string, queues, kinds []string) error {
	return db.Exec(ctx, store.TxSettings{}, `
		INSERT INTO canaryq.workers (queue, name, kinds, seen_at) SELECT unnest(@queues::text[]), @worker, @kinds::text[], now()
		ON CONFLICT (queue, name) DO UPDATE SET kinds = excluded.kinds, seen_at = excluded.seen_at`,
		pgx.NamedArgs{"worker": worker, "queues": queues, "kinds": kinds})
}

// Leave records that a worker has gone.
func Leave(ctx context.Context, db *store.DB, worker string) error {
	return db.Exec(ctx, store.TxSettings{}, `DELETE FROM canaryq.workers WHERE name = @worker OR seen_at < now() - interval '1 hour'`,
		pgx.NamedArgs{"worker": worker})
}
