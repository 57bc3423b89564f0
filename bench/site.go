package main

import (
	"flag"
	"fmt"

	"github.com/jackc/pgx/v5"
)

var largeSite = flag.Int("jobs", 3_000_000, "the jobs in the large database of the cases reads and browsers")

// site returns a database that looks as if it has been in use. Its jobs are in the queues
// quiet, mail and agents, and in small ones up to the given number. All but quiet have a worker.
func (l *lab) site(jobs, queues int) *database {
	return l.shared(fmt.Sprint("site", jobs), func(d *database) {
		canaryq().install(d)
		d.withoutIndexes("canaryq.jobs", func() {
			// The oldest come first. The small queues' jobs are mixed, as they would arrive.
			small := fmt.Sprintf(`'team' || n %% %d`, queues-3)
			for _, part := range []struct {
				share               float64
				queue, state, group string
			}{
				{0.00001, `'quiet'`, "done", "NULL"},
				{0.04, `'mail'`, "dead", "NULL"}, {0.06, `'mail'`, "cancelled", "NULL"}, {0.16, `'mail'`, "done", "NULL"}, {0.04, `'mail'`, "scheduled", "NULL"},
				{0.002, small, "dead", "NULL"}, {0.22, small, "done", "NULL"}, {0.008, small, "scheduled", "NULL"}, {0.01, small, "ready", "NULL"},
				{0.06, `'agents'`, "ready", `'customer' || n % 1000`}, {0.40, `'mail'`, "ready", "NULL"},
			} {
				d.exec(`INSERT INTO canaryq.jobs (queue, state, kind, group_key, payload, run_at, finished_at, errors)
					SELECT `+part.queue+`, $1, 'kind' || n % 7, `+part.group+`, jsonb_build_object('n', n),
						now() + CASE $1 WHEN 'scheduled' THEN interval '30 days' ELSE '-2 hours' END + n * interval '1 ms',
						CASE WHEN $1 IN ('done', 'dead', 'cancelled') THEN now() - interval '1 hour' + n * interval '1 ms' END,
						CASE $1 WHEN 'dead' THEN jsonb_build_array(jsonb_build_object('attempt', 1, 'at', now(), 'error', 'HTTP 50' || n % 4 || ' for request ' || md5(n::text))) END
					FROM generate_series(1, $2::integer) n`, part.state, max(int(float64(jobs)*part.share), 1))
			}
		})
		// These workers are only rows, which never expire. Real ones would take the jobs.
		d.exec(`INSERT INTO canaryq.workers (queue, name, seen_at, schema_version, verdict)
			SELECT queue, 'stand-in', now() + interval '30 days', 2, jsonb_build_object('state', 'working', 'role', $2::text)
			FROM (SELECT 'team' || generate_series(0, $1 - 4) UNION VALUES ('mail'), ('agents')) served (queue)`, queues, workerRole)
		d.exec(`INSERT INTO canaryq.totals SELECT queue, date_trunc('minute', now()) - m * interval '1 minute', m, m % 3, m
			FROM canaryq.workers, generate_series(1, 1440) m`)
		d.exec(`INSERT INTO canaryq.incidents (queue, key, opened_at, open, direct, incident)
			VALUES ('quiet', 'past', now(), false, false, '{"verdict": {"state": "blind"}, "resolution": "It is over."}')`)
		d.exec(`VACUUM ANALYZE`)
	})
}

// withoutIndexes makes a table's indexes after it is filled, which is several times quicker.
func (d *database) withoutIndexes(table string, fill func()) {
	type index struct{ Drop, Create string }
	indexes := must(pgx.CollectRows(must(d.pool.Query(d.ctx, `SELECT 'DROP INDEX ' || indexrelid::regclass, pg_get_indexdef(indexrelid)
		FROM pg_index WHERE indrelid = $1::regclass AND NOT indisprimary`, table)), pgx.RowToStructByPos[index]))
	for _, i := range indexes {
		d.exec(i.Drop)
	}
	fill()
	for _, i := range indexes {
		d.exec(`SET LOCAL maintenance_work_mem = '512MB';` + i.Create)
	}
}
