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
	"github.com/canaryq/canaryq/internal/store/turns"
)

// Relation names the table.
var Relation = mapping.Relation{Schema: "canaryq", Name: "jobs"}

// Census counts the table's jobs as its owner.
var Census = observe.Census{
	Function: "canaryq.census", Table: Relation, ID: "id", IDType: "bigint", Canary: "id = 0",
	Predicates: func(queue string) observe.Predicates {
		scope := "queue = " + queue
		var parts []string
		for _, state := range append(indexedStates(), "id = 0") {
			parts = append(parts, scope+" AND "+state)
		}
		return observe.Predicates{Scope: scope, Parts: parts, Counted: []string{
			scope + " AND " + readySQL,
			scope + " AND " + promotableSQL,
			scope + " AND state = 'running'",
		}}
	},
}

// Table is one queue's part of canaryq.jobs.
type Table struct {
	db    *store.DB
	queue string

	tidied atomic.Pointer[tidyPlace]

	mu          sync.Mutex
	rota        turns.Rota
	cursor      *position
	cursorEnds  time.Time
	lastClaimed int // Sizes the next claim's slice.
}

// New returns the queue's part of the table.
func New(db *store.DB, queue string) *Table {
	return &Table{db: db, queue: queue, rota: turns.Rota{Queue: queue}}
}

func (t *Table) Expired(ctx context.Context) ([]store.Expired, error) {
	args := store.Args{"queue": t.queue, "limit": store.UpkeepBatch}
	return store.Collect(ctx, t.db, store.TxSettings{}, `
		SELECT id::text, coalesce(lease_token, 0), attempts, coalesce(max_attempts, 0), setbacks, kind, coalesce(started_at, now()) FROM canaryq.jobs
		WHERE `+expiredSQL+` LIMIT @limit`, args, pgx.RowToStructByPos[store.Expired])
}

const expiredSQL = `state = 'running' AND queue = @queue AND coalesce(lease_until, '-infinity') < now()`

func (t *Table) Observer() store.Observer {
	return turns.Observer{Observer: t.observer(), DB: t.db, Queue: t.queue, Table: forTurns, Source: func() turns.Watched { return subqueues{} }}
}

func (t *Table) observer() observe.Observer {
	head := func(where, order string) string {
		return `(SELECT id::text AS job, kind, ` + turnSQL + ` AS turn, run_at FROM canaryq.jobs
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
		NextDueSQL:    nextDueSQL,
		Own:           true,
	}
}
