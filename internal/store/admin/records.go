package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/adopted"
	"github.com/canaryq/canaryq/internal/store/own"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/jobs"
)

// A Record is what is stored of a job. Of a job in an adopted table, that is
// only its attempts, and only while it is running, waiting to retry, or dead.
type Record struct {
	ID          string         `json:"id"`
	Queue       string         `json:"queue"`
	Kind        string         `json:"kind"`
	State       jobs.State     `json:"state" enum:"waiting,scheduled,ready,running,done,dead,cancelled"`
	Attempts    int            `json:"attempts"`
	MaxAttempts *int           `json:"max_attempts,omitempty"`
	Priority    int            `json:"priority"`
	Group       *string        `json:"group,omitempty"`
	UniqueKey   *string        `json:"unique_key,omitempty"`
	DebounceKey *string        `json:"debounce_key,omitempty"`
	CreatedAt   *time.Time     `json:"created_at,omitempty"`
	RunAt       *time.Time     `json:"run_at,omitempty"`
	StartedAt   *time.Time     `json:"started_at,omitempty"`
	FinishedAt  *time.Time     `json:"finished_at,omitempty"`
	ExpiresAt   *time.Time     `json:"expires_at,omitempty"`
	Note        *string        `json:"note,omitempty"` // canaryq's own word on how the job ended.
	Errors      []AttemptError `json:"errors"`

	// These may be large, so only a job that was asked for by id has them.
	After    []string        `json:"after,omitempty"`
	Payload  json.RawMessage `json:"payload,omitempty"`
	Progress json.RawMessage `json:"progress,omitempty"`
	Result   json.RawMessage `json:"result,omitempty"`
}

// recordSQL selects a [Record] from the columns of sourceSQL.
func recordSQL(whole bool) string {
	large := `NULL::text[] AS after_ids, NULL::jsonb AS payload, NULL::jsonb AS progress, NULL::jsonb AS result`
	if whole {
		large = `after::text[] AS after_ids, payload, progress, result`
	}
	return `id::text AS job_id, queue, kind, state, attempts, max_attempts, priority, group_key, unique_key, debounce_key, created_at,
		CASE WHEN isfinite(run_at) THEN run_at END AS due, started_at, finished_at, CASE WHEN isfinite(expires_at) THEN expires_at END AS expires,
		note, coalesce(errors, '[]') AS failures, ` + large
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
	Group string
	State jobs.State
	// Since and Until bound when a job finished or, if it has not, when it was enqueued.
	Since, Until time.Time
	// Like is the id of a job, and picks those whose last error is the same but for ids and long numbers.
	Like string
	// Before, an id, and Limit page a listing.
	Before string
	Limit  int
}

// Records reads and repairs one queue's jobs, for an operator.
type Records struct {
	db      *store.DB
	queue   string
	adopted *adopted.Table // Nil for canaryq.jobs.
}

// A NotApplicableError refuses what makes no sense for the queue's table.
type NotApplicableError struct{ error }

// OpenRecords refuses a watched queue, whose jobs are another program's.
// With no name, it opens all of canaryq.jobs, for reading.
func OpenRecords(ctx context.Context, db *store.DB, name string) (Records, error) {
	settings, err := queues.Read(ctx, db, name)
	if settings.Watch() {
		err = NotApplicableError{fmt.Errorf("queue %s only watches %s: use the tools of the program that works it", name, settings.Mapping.Table)}
	}
	if err == nil {
		db, err = ForQueue(ctx, db, name)
	}
	table, _ := queues.Table(db, settings).(*adopted.Table)
	return Records{db: db, queue: name, adopted: table}, err
}

// QueueOf returns the queue of a job of canaryq.jobs, or "" if the role sees none.
func (r Records) QueueOf(ctx context.Context, id int64) (string, error) {
	return own.QueueOf(ctx, r.db, id)
}

// OfQueue returns the records of another queue in the same table.
func (r Records) OfQueue(name string) Records {
	r.queue = name
	return r
}

// Queue is the queue's name, or is empty for all of canaryq.jobs.
func (r Records) Queue() string { return r.queue }

// AdoptedTable names the queue's table, or is empty if that is canaryq.jobs.
func (r Records) AdoptedTable() string {
	if r.adopted == nil {
		return ""
	}
	return r.adopted.Mapping().Table.String()
}

// sourceSQL selects the queue's jobs, with the columns of canaryq.jobs.
func (r Records) sourceSQL() string {
	if r.adopted == nil {
		return `SELECT * FROM canaryq.jobs WHERE (@queue::text = '' OR queue = @queue) AND id <> 0`
	}
	return `SELECT *, @queue::text AS queue, NULL AS debounce_key, NULL::timestamptz AS started_at, NULL::timestamptz AS expires_at,
		NULL AS note, NULL::bigint[] AS after, NULL::jsonb AS result FROM (` + r.adopted.RecordsSQL() + `) cq_leased`
}

// The line that stands for a job's last error, and the same without what differs from job to job.
const lastErrorSQL = `left(split_part(errors -> -1 ->> 'error', E'\n', 1), 200)`

func errorPatternSQL(line string) string {
	return `regexp_replace(` + line + `, '[0-9a-fA-F-]{16,}|[0-9]{4,}', '#', 'g')`
}

// matchSQL is true of the filter's jobs.
func (r Records) matchSQL() string {
	idType, pattern := "bigint", errorPatternSQL(lastErrorSQL)
	if r.adopted != nil {
		idType = "text"
	}
	return `(@ids::text[] IS NULL OR id = ANY (@ids::text[]::` + idType + `[]))
		AND (@kind::text = '' OR kind = @kind) AND (@state::text = '' OR state = @state) AND (@group::text = '' OR group_key = @group)
		AND (@since::timestamptz IS NULL OR coalesce(finished_at, created_at, now()) >= @since)
		AND (@until::timestamptz IS NULL OR coalesce(finished_at, created_at, '-infinity') <= @until)
		AND (@like::text IS NULL OR ` + pattern + ` = (SELECT ` + pattern + ` FROM (` + r.sourceSQL() + `) sample WHERE id = @like::text::` + idType + `))
		AND (@before::text IS NULL OR id < @before::text::` + idType + `)`
}

// pickedSQL selects the filter's jobs.
func (r Records) pickedSQL() string {
	return `SELECT * FROM (` + r.sourceSQL() + `) job WHERE ` + r.matchSQL()
}

func (r Records) args(f Filter) (pgx.NamedArgs, error) {
	args := pgx.NamedArgs{"queue": r.queue, "kind": f.Kind, "group": f.Group, "state": string(f.State), "limit": f.Limit}
	ids := slices.Clone(f.IDs)
	if len(ids) > 0 {
		args["ids"] = f.IDs
	}
	for name, id := range map[string]string{"before": f.Before, "like": f.Like} {
		if id != "" {
			args[name], ids = id, append(ids, id)
		}
	}
	for name, at := range map[string]time.Time{"since": f.Since, "until": f.Until} {
		if !at.IsZero() {
			args[name] = at
		}
	}
	for _, id := range ids {
		if _, err := strconv.ParseInt(id, 10, 64); err != nil && r.adopted == nil {
			return nil, fmt.Errorf("%q is %w", id, jobs.ErrNotAnID)
		}
	}
	return args, nil
}

// read runs a query with no time limit but the context's.
func read[T any](ctx context.Context, db *store.DB, sql string, args pgx.NamedArgs, scan pgx.RowToFunc[T]) (found []T, err error) {
	var batch pgx.Batch
	store.QueueRows(&batch, &found, sql, args, scan)
	err = db.Tx(ctx, func(tx pgx.Tx) error { return store.ReadAs(ctx, tx, db.ActingRole(), &batch) })
	return found, err
}

// List returns jobs, newest first. Only those asked for by id come with their payloads and results.
func (r Records) List(ctx context.Context, f Filter) ([]Record, error) {
	args, err := r.args(f)
	if err != nil {
		return nil, err
	}
	if r.adopted == nil && len(f.IDs) == 0 {
		if found, complete, err := r.listNear(ctx, f, args); complete || err != nil {
			return found, err
		}
	}
	return read(ctx, r.db, `SELECT `+recordSQL(len(f.IDs) > 0)+` FROM (`+r.pickedSQL()+`) picked ORDER BY id DESC LIMIT @limit`,
		args, pgx.RowToStructByPos[Record])
}

// Retry makes dead, cancelled and scheduled jobs due now, the first two with a
// fresh set of attempts. It returns how many it changed.
func (r Records) Retry(ctx context.Context, f Filter) (int, error) {
	if r.adopted != nil {
		return r.change(ctx, f, r.adopted.RetrySQL(r.pickedSQL()))
	}
	// A job whose unique key has been taken since gives the key up, and is not blocked.
	// One that has parents waits until they are looked at again.
	const hasParents = `ended AND told IS NOT NULL AND NOT (after, debounce_key) IS NULL`
	return r.change(ctx, f, `WITH picked AS (
			SELECT id, state <> 'scheduled' AS ended, row_number() OVER (PARTITION BY unique_key ORDER BY id) > 1 AS doubled
			FROM (`+r.pickedSQL()+`) job WHERE state IN ('dead', 'cancelled', 'scheduled')),
		changed AS (
			UPDATE canaryq.jobs job SET state = CASE WHEN `+hasParents+` THEN 'waiting' ELSE 'ready' END,
				told = CASE WHEN `+hasParents+` THEN 'partly' ELSE told END, note = NULL, cancelled_by = NULL,
				expires_at = CASE WHEN expires_at > now() THEN expires_at END, run_at = now(), finished_at = NULL, revivals = revivals + ended::integer,
				attempts = CASE WHEN ended THEN 0 ELSE attempts END, life = CASE WHEN NOT ended THEN life END,
				unique_key = CASE WHEN NOT ended OR NOT doubled AND NOT EXISTS (SELECT FROM canaryq.jobs twin WHERE twin.queue = job.queue
					AND twin.unique_key = job.unique_key AND twin.state IN ('scheduled', 'ready', 'running', 'waiting')) THEN unique_key END
			FROM picked WHERE job.id = picked.id AND state IN ('dead', 'cancelled', 'scheduled') RETURNING 1)`)
}

// Cancel ends unfinished jobs, and returns how many. A running one's handler is interrupted.
func (r Records) Cancel(ctx context.Context, f Filter) (int, error) {
	if r.adopted != nil {
		return 0, NotApplicableError{errors.New("cancel does not apply to an adopted table: update or delete the row in " + r.AdoptedTable() +
			", and a running handler is interrupted")}
	}
	return r.change(ctx, f, `WITH changed AS (
		UPDATE canaryq.jobs SET state = 'cancelled', finished_at = now(), lease_token = NULL, lease_until = NULL, life = NULL, setbacks = NULL
		WHERE id IN (SELECT id FROM (`+r.pickedSQL()+`) job) AND state IN ('scheduled', 'ready', 'running', 'waiting') RETURNING 1)`)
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
	// Workers would do this at their next check, so it may fail, as for a role with fewer rights than theirs.
	for more := err == nil && changed > 0 && r.adopted == nil; more; {
		more, _ = own.Settle(ctx, r.db)
	}
	return changed, err
}
