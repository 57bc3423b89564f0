package adopt_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

func TestEachKindOfTableIsWorkedRightly(t *testing.T) {
	f := setup(t)
	f.migrate(t)
	for _, c := range []struct {
		name, sql string
		options   adopt.Options
		during    string
		fails     map[string]int // How many times; -1 is a rejection.
		ran, then string
	}{{
		name: "milliseconds under a meaningless name",
		sql: `CREATE TABLE jobs (id int PRIMARY KEY, ` + statuses + `, k bigint NOT NULL);
			INSERT INTO jobs SELECT n, 'new', (extract(epoch FROM now())::bigint + (2 * n - 5) * 600) * 1000 + 7 FROM generate_series(1, 4) n;
			INSERT INTO jobs VALUES (5, 'new', 9223372036854775807), (6, 'new', -1)`,
		options: adopt.Options{Columns: columns{adopt.RunAt: "k"}, KeepRunAt: true},
		fails:   map[string]int{"1": 1}, ran: "6 1 1 2", then: `bool_and(id > 4 OR k % 1000 = 7)`,
	}, {
		name: "seconds that the user lets a retry move",
		sql:  `CREATE TABLE jobs (id int PRIMARY KEY, ` + statuses + `, k int NOT NULL); INSERT INTO jobs VALUES (1, 'new', 0)`,

		options: adopt.Options{Columns: columns{adopt.RunAt: "k"}, RunAtUnit: "S"},
		fails:   map[string]int{"1": 1}, ran: "1 1", then: `bool_and(to_timestamp(k) BETWEEN now() - interval '5 minutes' AND now())`,
	}, {
		name: "a date",
		sql: `CREATE TABLE jobs (id int PRIMARY KEY, ` + statuses + `, renews date NOT NULL);
			INSERT INTO jobs VALUES (1, 'new', current_date - 2), (2, 'new', current_date + 2), (3, 'new', '5874897-01-01')`,
		options: adopt.Options{Columns: columns{adopt.RunAt: "renews"}},
		fails:   map[string]int{"1": 1}, ran: "1 1", then: `bool_and(id > 1 OR renews < current_date)`,
	}, {
		name: "a run time and a retry time",
		sql: `CREATE TABLE jobs (id int PRIMARY KEY, ` + statuses + `, send_at timestamptz NOT NULL DEFAULT now(), next_retry_at timestamptz);
			INSERT INTO jobs VALUES (1, 'new', now(), NULL), (2, 'new', now(), now() + '1 hour'), (3, 'new', now() + '1 hour', NULL)`,
		ran: "1", then: "true",
	}, {
		name: "inputs named like outputs",
		sql: `CREATE TABLE jobs (id int PRIMARY KEY, ` + statuses + `, error text, finished_at timestamptz, attempts int);
			INSERT INTO jobs VALUES (1, 'new', 'E42', '2020-01-01', 4), (2, 'done', 'E7', '2020-01-01', 2)`,
		options: adopt.Options{Ignore: []string{"attempts"}},
		fails:   map[string]int{"1": 1}, ran: "1 1", then: `bool_and(error LIKE 'E%' AND finished_at < '2021-01-01' AND attempts IN (2, 4) AND status = 'done')`,
	}, {
		name: "steps",
		sql: `CREATE TYPE phase AS ENUM ('new', 'busy', 'ocr', 'indexing', 'done', 'failed', 'cancelled');
			CREATE TABLE jobs (id int PRIMARY KEY, status phase DEFAULT 'new'); INSERT INTO jobs VALUES (1), (2), (3)`,
		options: adopt.Options{Steps: []string{"ocr", "indexing"}},
		during:  `UPDATE app.jobs SET status = (CASE id WHEN 1 THEN 'ocr' ELSE 'indexing' END)::app.phase WHERE status = 'busy'`,
		fails:   map[string]int{"2": 1, "3": -1}, ran: "1 2 2 3", then: `array_agg(status ORDER BY id)::text = '{done,done,failed}'`,
	}, {
		name: "a countdown",
		sql: `CREATE TABLE jobs (id int PRIMARY KEY, ` + statuses + `, retries int NOT NULL DEFAULT 3 CHECK (retries >= 0));
			INSERT INTO jobs VALUES (1, 'new', 2), (2, 'new', 3), (3, 'failed', 0)`,
		options: adopt.Options{Columns: columns{adopt.AttemptsLeft: "retries"}},
		fails:   map[string]int{"1": 9, "2": 1}, ran: "1 1 2 2", then: `array_agg(status || retries ORDER BY id) = '{failed0,done2,failed0}'`,
	}, {
		name: "a failed status of the user's",
		sql: `CREATE TABLE jobs (id int PRIMARY KEY, status text DEFAULT 'new', last_error text);
			INSERT INTO jobs VALUES (1, 'new', NULL), (2, 'done', NULL), (3, 'kaput', 'no'), (4, 'cancelled', 'by hand')`,
		options: adopt.Options{Failed: "kaput"},
		fails:   map[string]int{"1": -1}, ran: "1", then: `bool_and(id > 1 OR status = 'kaput')`,
	}, {
		name: "deleted when done, with nothing to write",
		sql:  `CREATE TABLE jobs (id int PRIMARY KEY, path text); INSERT INTO jobs VALUES (1), (2), (3); GRANT DELETE ON jobs TO PUBLIC`,

		options: adopt.Options{DeleteWhenDone: true},
		fails:   map[string]int{"2": 1, "3": -1}, ran: "1 2 2 3", then: `array_agg(id) = '{3}'`,
	}, {
		name: "deleted when done, beside rows that are kept",
		sql:  `CREATE TABLE jobs (id int PRIMARY KEY, ` + statuses + `); INSERT INTO jobs VALUES (1, 'new'), (2, 'done'), (3, 'new'); GRANT DELETE ON jobs TO PUBLIC`,

		options: adopt.Options{DeleteWhenDone: true},
		fails:   map[string]int{"3": -1}, ran: "1 3", then: `array_agg(status ORDER BY id) = '{done,failed}'`,
	}, {
		name: "in order of arrival",
		sql: `CREATE TABLE jobs (id int PRIMARY KEY, ` + statuses + `, run_at timestamptz, z timestamptz DEFAULT now());
			INSERT INTO jobs VALUES (4, 'new', NULL, now() - interval '1 min'), (3, 'new', now() - interval '2 min', now() - interval '3 min'),
				(2, 'new', NULL, now() - interval '4 min'), (1, 'new', NULL, now() - interval '4 min'), (5, 'new', now() + '1 hour', now())`,
		ran: "1 2 3 4", then: "true",
	}, {
		name: "by priority, then in order of arrival",
		sql: `CREATE TABLE jobs (id int PRIMARY KEY, ` + statuses + `, priority int, run_at timestamptz, created_at timestamptz DEFAULT now());
			INSERT INTO jobs VALUES (3, 'new', 0, now() - interval '1 min', now() - interval '9 min'), (2, 'new', 0, NULL, now() - interval '2 min'), (1, 'new', 1, NULL, now())`,
		ran: "1 2 3", then: "true",
	}, {
		name: "no error outlives a success",
		sql: `CREATE TABLE jobs (id int PRIMARY KEY, ` + statuses + `, notice text);
			INSERT INTO jobs VALUES (1, 'new', NULL), (2, 'new', NULL), (3, 'failed', 'too big'), (4, 'done', NULL)`,
		options: adopt.Options{Columns: columns{adopt.Error: "notice"}},
		fails:   map[string]int{"1": 1, "2": -1}, ran: "1 1 2", then: `bool_and((notice IS NULL) = (status = 'done'))`,
	}, {
		name: "constraints that tie columns to the status",
		sql: `CREATE TABLE jobs (id int PRIMARY KEY, ` + statuses + `, error text NOT NULL DEFAULT '', z timestamptz,
				CHECK ((error <> '') = (status = 'failed')), CHECK ((z IS NOT NULL) = (status IN ('done', 'failed'))));
			INSERT INTO jobs VALUES (1), (2)`,
		options: adopt.Options{Columns: columns{adopt.FinishedAt: "z"}},
		fails:   map[string]int{"1": 1, "2": -1}, ran: "1 1 2", then: `array_agg(status ORDER BY id) = '{done,failed}'`,
	}, {
		name: "several statuses that wait",
		sql: `CREATE TABLE jobs (id int PRIMARY KEY, status text CHECK (status IN ('NEW', 'READY', 'RUNNING', 'DONE', 'FAILED')));
			INSERT INTO jobs VALUES (1, 'READY'), (2, 'NEW'), (3, 'READY'), (4, 'FAILED')`,
		options: adopt.Options{Ready: []string{"NEW", "READY", "NEW"}},
		fails:   map[string]int{"1": 1, "3": -1}, ran: "1 1 2 3", then: `array_agg(status ORDER BY id) = '{DONE,DONE,FAILED,FAILED}'`,
	}, {
		name: "a failed status that also waits",
		sql: `CREATE TABLE jobs (id int PRIMARY KEY, ` + statuses + `, attempts int DEFAULT 0, max_attempts int DEFAULT 3);
			INSERT INTO jobs VALUES (1, 'new', 0), (2, 'failed', 1), (3, 'failed', 3), (4, 'failed', 2)`,
		options: adopt.Options{Ready: []string{"new", "failed"}, Failed: "failed", Where: "attempts < max_attempts"},
		fails:   map[string]int{"1": 9}, ran: "1 1 1 2 4", then: `array_agg(status || attempts ORDER BY id) = '{failed3,done2,failed3,done3}'`,
	}, {
		name:    "an outbox whose failures end as its successes do",
		sql:     `CREATE TABLE jobs (id int PRIMARY KEY, sent_at timestamptz, error text); INSERT INTO jobs VALUES (1), (2)`,
		options: adopt.Options{Columns: columns{adopt.Status: "sent_at", adopt.FailedAt: "sent_at"}},
		fails:   map[string]int{"1": 1, "2": -1}, ran: "1 1 2", then: `bool_and(sent_at IS NOT NULL AND (error IS NULL) = (id = 1))`,
	}} {
		t.Run(c.name, func(t *testing.T) {
			f.create(t, c.sql)
			plan := f.plan(t, c.options)
			table := f.apply(t, plan)
			_, err := table.Observer().Observe(t.Context())
			require.NoError(t, err)
			ran := drain(t, table, func(job store.Claimed) store.Ending {
				f.Exec(t, c.during)
				switch fails := c.fails[job.Job.ID]; {
				case fails < 0:
					return store.Dead
				case job.Job.Attempt <= fails:
					return store.Retry
				}
				return store.Done
			})
			assert.Equal(t, c.ran, strings.Join(ran, " "))
			assert.Equal(t, ran[0], plan.Next[0])
			assert.True(t, testenv.Scalar[bool](t, f.Database, "SELECT "+c.then+" FROM app.jobs LIMIT 1"))
			_, err = table.Observer().OddRows(t.Context(), nil)
			require.NoError(t, err)

			f.Exec(t, plan.Index+"DELETE FROM app.jobs")
			again, err := adopt.Prepare(t.Context(), f.adopter, plan.ExplicitOptions(), nil)
			require.NoError(t, err)
			assert.Equal(t, plan.Mapping, again.Mapping, "what is saved needs no rows")
			assert.Empty(t, again.Index)
		})
	}
}

func TestALaterChangeOfColumnsHasACauseAndMakesNoWrongWrite(t *testing.T) {
	f := setup(t)
	f.migrate(t)
	f.create(t, `CREATE TABLE jobs (id int PRIMARY KEY, `+statuses+`, error text, note text DEFAULT 'mine'); INSERT INTO jobs VALUES (1), (2)`)
	table := f.apply(t, f.plan(t, adopt.Options{}))
	refused := func() health.Refused {
		snapshot, err := table.Observer().Observe(t.Context())
		require.NoError(t, err)
		return snapshot.Refused
	}
	outcome := []store.Outcome{{Lease: claimNext(t, table)[0].Lease(), Ending: store.Dead, Error: "it broke"}}

	f.Exec(t, `ALTER TABLE app.jobs RENAME error TO old; ALTER TABLE app.jobs RENAME note TO error`)
	assert.NotNil(t, table.Finish(t.Context(), outcome)[0].Failure)
	assert.Empty(t, claimNext(t, table))
	assert.Equal(t, health.Failure{Cause: queue.SchemaChanged, Detail: `column "error" has been renamed to "old"`}, refused().Failure)
	assert.Equal(t, 2, f.Count(t, `SELECT count(*) FROM app.jobs WHERE error = 'mine'`))

	f.Exec(t, `ALTER TABLE app.jobs RENAME error TO remark; ALTER TABLE app.jobs RENAME old TO error`)
	assert.Nil(t, table.Finish(t.Context(), outcome)[0].Failure, "an unmapped column may have any name")

	f.Exec(t, `ALTER TABLE app.jobs ADD seen timestamptz DEFAULT now(), ADD expires_at timestamptz DEFAULT now() + '1 day', ADD z timestamptz;
		INSERT INTO app.jobs (id, z) VALUES (3, now() + '1 hour')`)
	assert.Equal(t, []string{"2"}, drain(t, table, succeed))
	assert.Equal(t, []string{"3"}, refused().IDs)
	assert.Contains(t, refused().Failure.Detail, `"z" was added`)

	f.Exec(t, `ALTER TABLE app.jobs DROP z`)
	assert.Equal(t, []string{"3"}, drain(t, table, succeed))
	assert.Zero(t, refused())
}
