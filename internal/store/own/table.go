// Package own works canaryq's own job table, canaryq.jobs.
package own

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/observe"
	"github.com/canaryq/canaryq/jobs"
)

// Relation names the table.
var Relation = mapping.Relation{Schema: "canaryq", Name: "jobs"}

// Census counts the table's jobs as its owner.
var Census = observe.Census{
	Function: "canaryq.census", Table: Relation, ID: "id", IDType: "bigint", Canary: "id = 0",
	Predicates: func(queue string) observe.Predicates {
		scope := "queue = " + queue
		return observe.Predicates{Scope: scope, Counted: []string{
			scope + " AND " + readySQL,
			scope + " AND " + promotableSQL,
			scope + " AND state = 'running'",
		}}
	},
}

// Finished jobs leave dead entries at the front of the index until a vacuum.
// A claim skips them by going on from the last one, but only for this long, so
// that a job put in front without a NOTIFY waits no longer.
const cursorLife = 250 * time.Millisecond

// Table is one queue's part of canaryq.jobs.
type Table struct {
	db    *store.DB
	queue string

	tidied atomic.Pointer[tidyPlace]

	mu          sync.Mutex
	cursor      *position
	cursorEnds  time.Time
	lastClaimed int // Sizes the next claim's slice.
}

// New returns the queue's part of the table.
func New(db *store.DB, queue string) *Table { return &Table{db: db, queue: queue} }

// A position is a place in the order of claims.
type position struct {
	priority  int32
	runAt, id string
}

func (t *Table) Claim(ctx context.Context, request store.ClaimRequest) ([]store.Claimed, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !request.Continues || time.Now().After(t.cursorEnds) {
		t.cursor, t.cursorEnds = nil, time.Now().Add(cursorLife)
	}
	fromFront := t.cursor == nil
	claimed, err := t.claim(ctx, request)
	if err != nil || fromFront || len(claimed) == request.Limit {
		return claimed, err
	}
	// The caller takes a short batch for an empty queue, so search again from the
	// front. An error here comes back in the next claim.
	request.Limit -= len(claimed)
	more, _ := t.claim(ctx, request)
	return append(claimed, more...), nil
}

func (t *Table) claim(ctx context.Context, request store.ClaimRequest) ([]store.Claimed, error) {
	token, life := store.NewToken(), store.NewLife()
	args := pgx.NamedArgs{
		"queue": t.queue, "limit": request.Limit, "token": token, "length": request.Lease, "life": life,
		"kinds": request.Kinds.Kinds, "only": request.Kinds.Only,
	}
	from := "true"
	if t.cursor != nil {
		from = "priority = @priority AND (run_at, id) > (@run_at::timestamptz, @id::bigint)"
		args["priority"], args["run_at"], args["id"] = t.cursor.priority, t.cursor.runAt, t.cursor.id
	}
	t.cursor = nil

	// FOR UPDATE would skip the rows that an insert with a foreign key holds.
	sql := `WITH picked AS MATERIALIZED (
			SELECT ctid, id FROM canaryq.jobs
			WHERE queue = @queue AND ` + rules(request.Kinds).ClaimableSQL() + ` AND ` + from + `
			ORDER BY priority DESC, run_at, id LIMIT @limit FOR NO KEY UPDATE SKIP LOCKED)
		UPDATE canaryq.jobs SET ` + leaseSQL + `
		WHERE ctid = ANY (ARRAY(SELECT ctid FROM picked))
		RETURNING id, ctid, kind, ` + inlineSQL(request) + `,
			attempts, coalesce(max_attempts, 0), revivals, life, setbacks,
			coalesce(date_part('epoch', timeout) * 1e9, 0)::bigint, coalesce(trace_parent, ''), coalesce(group_key, ''),
			state = 'running' AND lease_token IS NOT DISTINCT FROM @token,
			priority, CASE WHEN id = (SELECT id FROM picked OFFSET @limit - 1) THEN run_at::text ELSE '' END`
	claimed := make([]store.Claimed, 0, min(request.Limit, t.lastClaimed))
	var last *position
	err := t.db.Batch(ctx, store.TxSettings{}, func(b *pgx.Batch) {
		b.Queue(sql, args).Query(func(rows pgx.Rows) error {
			c := store.Claimed{Job: jobs.Job{Queue: t.queue}, Token: token}
			var at position
			var took bool
			var jobLife int64
			newLife := store.LifeName(life)
			_, err := pgx.ForEachRow(rows, []any{
				&c.Job.ID, (*string)(&c.Row), &c.Job.Kind, (*[]byte)(&c.Job.Payload), &c.Job.Attempt, &c.Job.MaxAttempts, &c.Job.Revivals,
				&jobLife, &c.Setbacks, (*int64)(&c.Timeout), &c.TraceParent, &c.Job.Group, &took, &at.priority, &at.runAt,
			}, func() error {
				if at.runAt != "" {
					last = &position{priority: at.priority, runAt: at.runAt, id: c.Job.ID}
				}
				if c.Job.Life = newLife; jobLife != life {
					c.Job.Life = store.LifeName(jobLife)
				}
				request.CheckInline(&c)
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
		t.cursor = last
	}
	return claimed, nil
}

func (t *Table) Expired(ctx context.Context) ([]store.Expired, error) {
	args := pgx.NamedArgs{"queue": t.queue, "limit": store.UpkeepBatch}
	return store.Collect(ctx, t.db, store.TxSettings{}, `
		SELECT id::text, coalesce(lease_token, 0), attempts, coalesce(max_attempts, 0), setbacks FROM canaryq.jobs
		WHERE `+expiredSQL+` LIMIT @limit`, args, pgx.RowToStructByPos[store.Expired])
}

const expiredSQL = `state = 'running' AND queue = @queue AND coalesce(lease_until, '-infinity') < now()`

func (t *Table) Observer() store.Observer { return t.observer() }

func (t *Table) observer() observe.Observer {
	head := func(where, order string) string {
		return `(SELECT id::text AS job, kind, run_at::text || attempts AS turn, run_at FROM canaryq.jobs
			WHERE queue = @queue AND ` + where + ` ORDER BY ` + order + ` LIMIT @head)`
	}
	return observe.Observer{
		DB: t.db, Queue: t.queue, Census: Census, CanaryName: "the canary row of canaryq.jobs",
		Columns: []string{"id", "kind", "payload", "errors"},
		Written: []string{"state", "attempts", "lease_token"},
		HeadSQL: head(lineSQL(), "priority DESC, run_at, id") + " UNION ALL " + head(promotableSQL, "run_at"),
		// The third count of the census is the running jobs, which are not due.
		RunningSQL:    observe.CountSQL("canaryq.jobs", Census.Predicates("@queue").Counted[2:], "@limit"),
		HasExpiredSQL: `EXISTS (SELECT FROM canaryq.jobs WHERE ` + expiredSQL + `)`,
		HasDueSQL:     hasUpkeepSQL,
		Own:           true,
	}
}
