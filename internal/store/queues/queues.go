// Package queues holds what PostgreSQL knows of each queue besides its jobs: its
// mapping, its orders, its workers and its schedules.
package queues

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/adopted"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/observe"
	"github.com/canaryq/canaryq/internal/store/own"
	"github.com/canaryq/canaryq/migrations"
)

// Settings are what the canaryq schema holds about one queue.
type Settings struct {
	Name     string
	Paused   bool
	Pause    health.Order     // Zero unless the queue is paused.
	Stop     *Stop            // Nil unless the queue is stopped.
	Revision int64            // Zero unless the queue has a mapping.
	Mapping  *mapping.Mapping // Nil for canaryq.jobs.

	// LastEvent changes with the record of the queue's incidents.
	LastEvent int64

	Workers []string // The live ones, in order.
	// Kinds are those that live workers handle, unless one handles AnyKind.
	Kinds   []string
	AnyKind bool

	Troubles []health.Trouble
}

// Watch reports whether another program works the queue's table.
func (q Settings) Watch() bool { return q.Mapping != nil && q.Mapping.Watch }

const settingsSQL = `WITH live AS (SELECT name, kinds FROM canaryq.workers WHERE ` + liveSQL + `)
	SELECT (SELECT max(version_id) FROM canaryq.schema_version), (SELECT to_jsonb(p) FROM canaryq.pauses p WHERE queue = @queue),
		(SELECT to_jsonb(s) FROM canaryq.stops s WHERE queue = @queue), coalesce(revision, 0), mapping,
		ARRAY(SELECT name FROM live ORDER BY name), (SELECT coalesce(max(number), 0) FROM canaryq.incident_events WHERE queue = @queue),
		ARRAY(SELECT DISTINCT unnest(kinds) FROM live), EXISTS (SELECT FROM live WHERE kinds IS NULL),
		(SELECT jsonb_agg(t) FROM canaryq.troubles t WHERE queue = @queue)
	FROM (SELECT) one LEFT JOIN canaryq.mappings ON queue = @queue`

// Read reads a queue's settings. A policy on them is an error: a hidden
// mapping would leave the worker idle at the wrong table.
func Read(ctx context.Context, db *store.DB, name string) (Settings, error) {
	rows, err := store.Rows(ctx, db.Unfiltered(settingsSQL, store.Args{"queue": name}), scanSettings)
	if err != nil {
		return Settings{Name: name}, err
	}
	return rows[0].decode(name)
}

// ReadEach is [Read] for several queues.
func ReadEach(ctx context.Context, db *store.DB, names []string) ([]Settings, error) {
	rows, err := store.RowsOfEach(ctx, db.Unfiltered(settingsSQL, nil), names, scanSettings)
	all := make([]Settings, len(names))
	for i := 0; err == nil && i < len(names); i++ {
		all[i], err = rows[names[i]][0].decode(names[i])
	}
	return all, err
}

type settingsRow struct {
	Settings
	version int
	mapping []byte
}

func scanSettings(row pgx.CollectableRow) (r settingsRow, err error) {
	var pause *health.Order
	err = row.Scan(&r.version, &pause, &r.Stop, &r.Revision, &r.mapping, &r.Workers, &r.LastEvent, &r.Kinds, &r.AnyKind, &r.Troubles)
	if pause != nil {
		r.Paused = true
		r.Pause = *pause
	}
	return r, err
}

func (r settingsRow) decode(name string) (queue Settings, err error) {
	queue = r.Settings
	queue.Name = name
	switch {
	case r.version < migrations.Latest: // A newer one may be worked until the deploy that follows it.
		return queue, store.WrongSchema(r.version)
	case r.mapping != nil:
		if err := json.Unmarshal(r.mapping, &queue.Mapping); err != nil {
			return queue, fmt.Errorf("read the mapping of queue %s: %w", name, err)
		}
		// To ignore what a newer binary stored could run rows early, or write the wrong ones.
		if queue.Mapping.Version > mapping.Version {
			return queue, store.Unfit("the mapping of queue %s is of version %d, newer than this binary's %d: upgrade canaryq",
				name, queue.Mapping.Version, mapping.Version)
		}
	}
	return queue, nil
}

// column runs a statement that returns one column. A jsonb one is decoded into T.
func column[T any](ctx context.Context, db *store.DB, sql string, args store.Args) ([]T, error) {
	return store.Rows(ctx, db.Unfiltered(sql, args), pgx.RowTo[T])
}

// A JobTable can be worked and observed.
type JobTable interface {
	store.Table
	Observer() *observe.Observer
	Streams() store.Streams
}

// Table returns the table that the queue works.
func Table(db *store.DB, queue Settings) JobTable {
	if queue.Mapping == nil {
		return own.New(db, queue.Name)
	}
	return adopted.New(db, queue.Name, queue.Revision, *queue.Mapping)
}
