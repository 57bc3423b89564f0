package store

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/sight"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/jobs"
)

var ownRelation = mapping.Relation{Schema: "canaryq", Name: "jobs"}

var ownCensus = census{
	function: "canaryq.census", table: ownRelation, id: "id", idType: "bigint", canary: "id = 0",
	predicates: func(queue string) censusPredicates {
		scope := "queue = " + queue
		return censusPredicates{scope: scope, counted: []string{
			scope + " AND state = 'ready'",
			scope + " AND state = 'scheduled' AND run_at <= now()",
			scope + " AND state = 'running'",
		}}
	},
}

// Finished jobs leave dead entries at the front of the index until a vacuum.
// A claim skips them by going on from the last one, but only for this long, so
// that a job put in front without a NOTIFY waits no longer.
const bookmarkLife = 250 * time.Millisecond

// ownTable is one queue's part of canaryq.jobs.
type ownTable struct {
	db    *DB
	queue string

	mu           sync.Mutex
	bookmark     *place
	bookmarkEnds time.Time
	lastClaimed  int // Sizes the next claim's slice.
}

// A place is a position in the order of claims.
type place struct {
	priority  int32
	runAt, id string
}

func (t *ownTable) Claim(ctx context.Context, request ClaimRequest) ([]Claimed, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !request.Continues || time.Now().After(t.bookmarkEnds) {
		t.bookmark, t.bookmarkEnds = nil, time.Now().Add(bookmarkLife)
	}
	fromFront := t.bookmark == nil
	claimed, err := t.claim(ctx, request)
	if err != nil || fromFront || len(claimed) == request.Limit {
		return claimed, err
	}
	// Short must mean that nothing is left. An error here comes back in the next claim.
	request.Limit -= len(claimed)
	more, _ := t.claim(ctx, request)
	return append(claimed, more...), nil
}

func (t *ownTable) claim(ctx context.Context, request ClaimRequest) ([]Claimed, error) {
	token := newToken()
	args := pgx.NamedArgs{
		"queue": t.queue, "limit": request.Limit, "token": token, "length": request.Lease,
		"kinds": request.Kinds.Kinds, "only": request.Kinds.Only,
	}
	from := "true"
	if t.bookmark != nil {
		from = "priority = @priority AND (run_at, id) > (@run_at::timestamptz, @id::bigint)"
		args["priority"], args["run_at"], args["id"] = t.bookmark.priority, t.bookmark.runAt, t.bookmark.id
	}
	t.bookmark = nil

	// FOR UPDATE would skip the rows that an insert with a foreign key holds.
	sql := `WITH picked AS MATERIALIZED (
			SELECT ctid, id FROM canaryq.jobs
			WHERE state = 'ready' AND queue = @queue AND run_at <= now() AND ` + from + `
				AND ` + request.Kinds.sql("kind") + ` AND ` + notPausedSQL + `
			ORDER BY priority DESC, run_at, id LIMIT @limit FOR NO KEY UPDATE SKIP LOCKED)
		UPDATE canaryq.jobs SET state = 'running', attempts = attempts + 1, started_at = now(),
			lease_token = @token, lease_until = now() + @length::interval
		WHERE ctid = ANY (ARRAY(SELECT ctid FROM picked))
		RETURNING id, ctid, kind, payload, attempts, coalesce(max_attempts, 0), revivals,
			coalesce(date_part('epoch', timeout) * 1e9, 0)::bigint, coalesce(trace_parent, ''),
			state = 'running' AND lease_token IS NOT DISTINCT FROM @token,
			priority, CASE WHEN id = (SELECT id FROM picked OFFSET @limit - 1) THEN run_at::text ELSE '' END`
	claimed := make([]Claimed, 0, min(request.Limit, t.lastClaimed))
	var last *place
	err := t.db.pinned(ctx, pins{}, func(b *pgx.Batch) {
		b.Queue(sql, args).Query(func(rows pgx.Rows) error {
			c := Claimed{Job: jobs.Job{Queue: t.queue}, Token: token}
			var at place
			var took bool
			_, err := pgx.ForEachRow(rows, []any{
				&c.Job.ID, (*string)(&c.Row), &c.Job.Kind, (*[]byte)(&c.Job.Payload), &c.Job.Attempt, &c.Job.MaxAttempts, &c.Job.Revivals,
				(*int64)(&c.Timeout), &c.TraceParent, &took, &at.priority, &at.runAt,
			}, func() error {
				if at.runAt != "" {
					last = &place{priority: at.priority, runAt: at.runAt, id: c.Job.ID}
				}
				if took { // A trigger can undo a claim and leave the row count right.
					claimed = append(claimed, c)
				}
				return nil
			})
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	if t.lastClaimed = len(claimed); len(claimed) == request.Limit {
		t.bookmark = last
	}
	return claimed, nil
}

func newToken() int64 { return rand.Int64() | 1 } // It need only differ from the job's last token.

const sweepBatch = 5000

func (t *ownTable) Sweep(ctx context.Context) ([]Expired, error) {
	args := pgx.NamedArgs{"queue": t.queue, "limit": sweepBatch}
	for until := time.Now().Add(500 * time.Millisecond); time.Now().Before(until); {
		var promoted int
		err := t.db.scanRow(ctx, pins{}, `
			WITH promoted AS (
				UPDATE canaryq.jobs SET state = 'ready' WHERE ctid = ANY (ARRAY(
					SELECT ctid FROM canaryq.jobs WHERE state = 'scheduled' AND queue = @queue AND run_at <= now()
					ORDER BY run_at LIMIT @limit FOR NO KEY UPDATE SKIP LOCKED))
				RETURNING state)
			SELECT count(*), CASE WHEN count(*) > 0 THEN pg_notify('canaryq', @queue)::text END
			FROM promoted WHERE state = 'ready'`, args, &promoted, nil)
		if err != nil {
			return nil, err
		}
		if promoted < sweepBatch {
			break
		}
	}
	return collect(ctx, t.db, pins{}, `
		SELECT id::text, coalesce(lease_token, 0), attempts, coalesce(max_attempts, 0) FROM canaryq.jobs
		WHERE `+ownExpiredSQL+` LIMIT @limit`, args, pgx.RowToStructByPos[Expired])
}

const ownExpiredSQL = `state = 'running' AND queue = @queue AND coalesce(lease_until, '-infinity') < now()`

func (t *ownTable) Peek(ctx context.Context) ([]sight.Waiting, bool, error) {
	return t.Eyes().peek(ctx)
}

func (t *ownTable) Eyes() Eyes {
	const due = `queue = @queue AND run_at <= now()`
	head := func(state, order string) string {
		return `(SELECT id::text AS job, kind, run_at::text || attempts AS turn, run_at FROM canaryq.jobs
			WHERE state = '` + state + `' AND ` + due + ` ORDER BY ` + order + ` LIMIT @head)`
	}
	return Eyes{
		db: t.db, queue: t.queue, census: ownCensus, canaryName: "the canary row of canaryq.jobs",
		columns: []string{"id", "kind", "payload", "errors"},
		written: []string{"state", "attempts", "lease_token"},
		headSQL: head("ready", "priority DESC, run_at, id") + " UNION ALL " + head("scheduled", "run_at"),
		// The third count of the census is the running jobs, which are not due.
		runningSQL: countSQL("canaryq.jobs", ownCensus.predicates("@queue").counted[2:], "@limit"),
		needsCareSQL: `EXISTS (SELECT FROM canaryq.jobs WHERE ` + ownExpiredSQL + `)
			OR EXISTS (SELECT FROM canaryq.jobs WHERE state = 'scheduled' AND ` + due + `)`,
		own: true,
	}
}
