package own

import (
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
)

// Depth reads both ends of each priority's part of the line, as jobs of a higher
// priority can keep an old one from ever reaching the front.
func (t *Table) Depth(ctx context.Context) (depth health.Depth, err error) {
	const ready = `FROM canaryq.jobs WHERE queue = @queue AND ` + readySQL
	var oldest pgtype.Timestamptz
	err = t.db.ScanRow(ctx, store.TxSettings{}, `
		WITH RECURSIVE levels (level, n) AS (
			(SELECT priority, 1 `+ready+` ORDER BY priority LIMIT 1)
			UNION ALL
			SELECT (SELECT priority `+ready+` AND priority > level ORDER BY priority LIMIT 1), n + 1 FROM levels WHERE level IS NOT NULL AND n < @levels)
		SELECT min(first), coalesce(sum(rate), 0)::float8 FROM levels,
			LATERAL (SELECT (SELECT run_at FROM (SELECT * `+ready+` AND priority = level ORDER BY run_at LIMIT 1) jobs
				WHERE isfinite(run_at) AND `+lineSQL()+`) AS first) oldest,
			LATERAL (SELECT count(*) / CASE WHEN count(*) < @newest THEN 10 ELSE greatest(date_part('epoch', now() - min(run_at)), 1) END AS rate
				FROM (SELECT run_at `+ready+` AND priority = level AND run_at > now() - interval '10 seconds' ORDER BY run_at DESC LIMIT @newest) recent) newest`,
		store.Args{"queue": t.queue, "levels": 16, "newest": 5000}, &oldest, &depth.Arriving)
	depth.Oldest = oldest.Time
	return depth, err
}

// Successes sums up the latest jobs to be done.
func (t *Table) Successes(ctx context.Context) ([]health.Success, error) {
	latest := func(state string) string {
		return `(SELECT id, kind, state, started_at, finished_at FROM canaryq.jobs
			WHERE queue = @queue AND state = '` + state + `' AND finished_at <= now() ORDER BY finished_at DESC LIMIT 500)`
	}
	return store.Collect(ctx, t.db, store.TxSettings{}, `
		SELECT kind, coalesce(max(finished_at - started_at), '0'), count(*), count(*) FILTER (WHERE previous = 'dead') FROM (
			SELECT *, lag(state) OVER (PARTITION BY kind ORDER BY finished_at, id) AS previous FROM (`+latest("done")+` UNION ALL `+latest("dead")+`) latest) ordered
		WHERE state = 'done' AND isfinite(finished_at) AND coalesce(isfinite(started_at), true) GROUP BY kind`,
		store.Args{"queue": t.queue}, pgx.RowToStructByPos[health.Success])
}

// Arrivals looks among the table's newest rows, and at the newest end of each of
// the queue's indexes, since other queues may have added any number since.
func (t *Table) Arrivals(ctx context.Context) (health.Arrivals, error) {
	newest := []string{`(SELECT created_at FROM (SELECT queue, created_at FROM canaryq.jobs WHERE id > 0 ORDER BY id DESC LIMIT 2000) newest
		WHERE queue = @queue LIMIT 1)`}
	for _, end := range []string{
		readySQL + ` ORDER BY priority, run_at DESC`, `state = 'scheduled' ORDER BY run_at DESC`, `state = 'running'`,
		`state = 'done' ORDER BY finished_at DESC`, failedSQL + ` ORDER BY finished_at DESC`,
	} {
		newest = append(newest, `(SELECT created_at FROM canaryq.jobs WHERE queue = @queue AND `+end+` LIMIT 100)`)
	}
	var ago *time.Duration
	err := t.db.ScanRow(ctx, store.TxSettings{}, `SELECT now() - max(created_at) FROM (`+strings.Join(newest, " UNION ALL ")+`) newest
		WHERE isfinite(created_at) AND created_at <= clock_timestamp()`, store.Args{"queue": t.queue}, &ago)
	return health.Arrivals{Ago: ago}, err
}

// Wanting lists the queues that have a job for a worker to run, or to take over.
func Wanting(ctx context.Context, db *store.DB, except []string) ([]string, error) {
	has := func(where string) string {
		return `EXISTS (SELECT FROM canaryq.jobs WHERE queue = name AND ` + where + `)`
	}
	return store.Collect(ctx, db, store.TxSettings{}, `SELECT name FROM (`+queuesSQL(readySQL, `state = 'scheduled'`, `state = 'running'`)+`) listed
		WHERE name <> ALL (coalesce(@except::text[], '{}')) AND (`+has(readySQL)+` OR `+has(promotableSQL)+` OR `+has(`state = 'running' AND lease_until < now()`)+`)`,
		store.Args{"except": except}, pgx.RowTo[string])
}
