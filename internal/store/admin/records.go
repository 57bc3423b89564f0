package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/adopted"
	"github.com/canaryq/canaryq/internal/store/queues"
)

// A JobState is where a job is in its life.
type JobState string

// JobStates lists them all.
func JobStates() []JobState {
	return []JobState{"scheduled", "ready", "running", "done", "dead", "cancelled"}
}

// A Record is what is stored of a job. Of a job in an adopted table, that is
// only its attempts, and only while it is running, waiting to retry, or dead.
type Record struct {
	ID          string          `json:"id"`
	Kind        string          `json:"kind"`
	State       JobState        `json:"state"`
	Attempts    int             `json:"attempts"`
	MaxAttempts *int            `json:"max_attempts,omitempty"`
	Priority    int             `json:"priority"`
	UniqueKey   *string         `json:"unique_key,omitempty"`
	CreatedAt   *time.Time      `json:"created_at,omitempty"`
	RunAt       *time.Time      `json:"run_at,omitempty"`
	FinishedAt  *time.Time      `json:"finished_at,omitempty"`
	Errors      []AttemptError  `json:"errors"`
	Payload     json.RawMessage `json:"payload,omitempty"`
}

// An AttemptError is why one attempt failed.
type AttemptError struct {
	Attempt int       `json:"attempt"`
	At      time.Time `json:"at"`
	Error   string    `json:"error"`
}

// A Filter picks jobs. Its zero fields pick all.
type Filter struct {
	IDs   []string
	Kind  string
	State JobState
	// Before, an id, and Limit page a listing.
	Before string
	Limit  int
}

// ErrNotAnID is returned for a [Filter] that could match no job.
var ErrNotAnID = errors.New("not a job's id, which is a number")

// Records reads and repairs one queue's jobs, for an operator.
type Records struct {
	db      *store.DB
	queue   string
	adopted *adopted.Table // Nil for canaryq.jobs.
}

// OpenRecords refuses a watched queue, whose jobs are another program's.
func OpenRecords(ctx context.Context, db *store.DB, name string) (Records, error) {
	settings, err := queues.Read(ctx, db, name)
	if settings.Watch() {
		err = fmt.Errorf("queue %s only watches %s: use the tools of the program that works it", name, settings.Mapping.Table)
	}
	if err == nil {
		db, err = ForQueue(ctx, db, name)
	}
	table, _ := queues.Table(db, settings).(*adopted.Table)
	return Records{db: db, queue: name, adopted: table}, err
}

// AdoptedTable names the queue's table, or is empty if that is canaryq.jobs.
func (r Records) AdoptedTable() string {
	if r.adopted == nil {
		return ""
	}
	return r.adopted.Mapping().Table.String()
}

// pickedSQL selects the filter's jobs, with a Record's columns.
func (r Records) pickedSQL() string {
	idType, source := "bigint", `SELECT id, kind, state, attempts, max_attempts, priority, unique_key, created_at,
		CASE WHEN isfinite(run_at) THEN run_at END AS run_at, finished_at, errors, payload FROM canaryq.jobs WHERE queue = @queue`
	if t := r.adopted; t != nil {
		idType, source = "text", t.RecordsSQL()
	}
	return `SELECT * FROM (` + source + `) job WHERE (@ids::text[] IS NULL OR id = ANY (@ids::text[]::` + idType + `[]))
		AND (@kind::text = '' OR kind = @kind) AND (@state::text = '' OR state = @state)
		AND (@before::text IS NULL OR id < @before::text::` + idType + `)`
}

func (r Records) args(f Filter) (pgx.NamedArgs, error) {
	args := pgx.NamedArgs{"queue": r.queue, "ids": nil, "before": nil, "kind": f.Kind, "state": string(f.State), "limit": f.Limit}
	ids := f.IDs
	if len(ids) > 0 {
		args["ids"] = ids
	}
	if f.Before != "" {
		args["before"], ids = f.Before, append(ids[:len(ids):len(ids)], f.Before)
	}
	for _, id := range ids {
		if _, err := strconv.ParseInt(id, 10, 64); err != nil && r.adopted == nil {
			return nil, fmt.Errorf("%q is %w", id, ErrNotAnID)
		}
	}
	return args, nil
}

// List returns jobs, newest first. Only those asked for by id come with their payloads.
func (r Records) List(ctx context.Context, f Filter) ([]Record, error) {
	args, err := r.args(f)
	if err != nil {
		return nil, err
	}
	var found []Record
	var batch pgx.Batch
	store.QueueRows(&batch, &found, `SELECT id::text AS job_id, kind, state, attempts, max_attempts, priority, unique_key, created_at, run_at,
		finished_at, coalesce(errors, '[]'), CASE WHEN @ids::text[] IS NOT NULL THEN payload END
		FROM (`+r.pickedSQL()+`) picked ORDER BY id DESC LIMIT @limit`, args, pgx.RowToStructByPos[Record])
	err = r.db.Tx(ctx, func(tx pgx.Tx) error { return store.ReadAs(ctx, tx, r.db.ActingRole(), &batch) })
	return found, err
}

// Retry makes dead, cancelled and scheduled jobs due now, the first two with a
// fresh set of attempts. It returns how many it changed.
func (r Records) Retry(ctx context.Context, f Filter) (int, error) {
	if r.adopted != nil {
		return r.change(ctx, f, r.adopted.RetrySQL(r.pickedSQL()))
	}
	// A job whose unique key has been taken since gives the key up, and is not blocked.
	return r.change(ctx, f, `WITH picked AS (
			SELECT id, state <> 'scheduled' AS ended, row_number() OVER (PARTITION BY unique_key ORDER BY id) > 1 AS doubled
			FROM (`+r.pickedSQL()+`) job WHERE state IN ('dead', 'cancelled', 'scheduled')),
		changed AS (
			UPDATE canaryq.jobs job SET state = 'ready', run_at = now(), finished_at = NULL, revivals = revivals + ended::integer,
				attempts = CASE WHEN ended THEN 0 ELSE attempts END, life = CASE WHEN NOT ended THEN life END,
				unique_key = CASE WHEN NOT ended OR NOT doubled AND NOT EXISTS (SELECT FROM canaryq.jobs twin WHERE twin.queue = job.queue
					AND twin.unique_key = job.unique_key AND twin.state IN ('scheduled', 'ready', 'running')) THEN unique_key END
			FROM picked WHERE job.id = picked.id AND state IN ('dead', 'cancelled', 'scheduled') RETURNING 1)`)
}

// Cancel ends unfinished jobs, and returns how many. A running one's handler is interrupted.
func (r Records) Cancel(ctx context.Context, f Filter) (int, error) {
	if r.adopted != nil {
		return 0, errors.New("cancel does not apply to an adopted table: update or delete the row in " + r.AdoptedTable() +
			", and a running handler is interrupted")
	}
	return r.change(ctx, f, `WITH changed AS (
		UPDATE canaryq.jobs SET state = 'cancelled', finished_at = now(), lease_token = NULL, lease_until = NULL, life = NULL, setbacks = NULL
		WHERE id IN (SELECT id FROM (`+r.pickedSQL()+`) job) AND state IN ('scheduled', 'ready', 'running') RETURNING 1)`)
}

// change has no time limit, as it may rightly take long; only the zone is set.
func (r Records) change(ctx context.Context, f Filter, with string) (changed int, err error) {
	args, err := r.args(f)
	if err != nil {
		return 0, err
	}
	err = r.db.Tx(ctx, func(tx pgx.Tx) error {
		zone := "UTC"
		if r.adopted != nil {
			zone = r.adopted.Mapping().TimeZone()
		}
		if _, err := tx.Exec(ctx, `SELECT set_config('TimeZone', $1, true), pg_notify('canaryq', $2)`, zone, r.queue); err != nil {
			return err
		}
		query := pgx.QueuedQuery{SQL: with + ` SELECT count(*) FROM changed`, Arguments: []any{args}}
		query.QueryRow(func(row pgx.Row) error { return row.Scan(&changed) })
		return store.WriteAs(ctx, tx, r.db.ActingRole(), &query)
	})
	return changed, err
}
