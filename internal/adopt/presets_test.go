package adopt_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/testenv"
)

// In each table, the jobs that wait for a worker are those with an id under 10.
func TestPresetsPickTheJobsThatWait(t *testing.T) {
	f := setup(t)
	for _, c := range []struct{ preset, table, sql, want string }{{
		preset: "river", table: "river_job", want: "1 2",
		sql: `CREATE TABLE river_queue (name text, paused_at timestamptz); INSERT INTO river_queue VALUES ('on', NULL), ('off', now());
			CREATE TABLE river_job (id int, state text, queue text, scheduled_at timestamptz,
				attempt int, attempted_by text[], finalized_at timestamptz, args jsonb, kind text);
			INSERT INTO river_job VALUES (1, 'available', 'on', now()), (2, 'retryable', 'on', now()),
				(10, 'pending', 'on', now()), (11, 'scheduled', 'on', 'infinity'), (12, 'available', 'off', now())`,
	}, {
		preset: "graphile-worker", table: "jobs", want: "1 2",
		sql: `CREATE TABLE jobs (id int, queue_name text, locked_at timestamptz, attempts int, max_attempts int DEFAULT 2,
				run_at timestamptz DEFAULT now(), task_identifier text, revision int);
			INSERT INTO jobs VALUES (1, NULL, NULL, 0), (2, 'free', NULL, 1),
				(10, 'busy', now(), 1), (11, 'busy', NULL, 0), (12, NULL, NULL, 2), (13, NULL, now(), 1)`,
	}, {
		preset: "pg-boss", table: "job", want: "1 2 3",
		sql: `CREATE TABLE queue (name text, dead_letter text, paused_on timestamptz);
			INSERT INTO queue VALUES ('a', 'morgue', NULL), ('off', NULL, now());
			CREATE TABLE job (id int, name text, state text, policy text, singleton_key text, group_id text,
				blocked boolean DEFAULT false, start_after timestamptz DEFAULT now(), keep_until timestamptz);
			INSERT INTO job VALUES (1, 'a', 'created', 'standard', NULL, NULL), (10, 'a', 'active', 'standard', NULL, 'g'),
				(11, 'a', 'created', 'standard', NULL, 'g'), (12, '__pgboss__send-it', 'created', 'standard', NULL, NULL),
				(13, 'morgue', 'created', 'standard', NULL, NULL), (14, 'off', 'created', 'standard', NULL, NULL),
				(2, 'b', 'retry', 'singleton', 'k', NULL), (15, 'b', 'active', 'singleton', NULL, NULL), (16, 'b', 'created', 'singleton', NULL, NULL),
				(3, 'c', 'retry', 'key_strict_fifo', 'k', NULL), (17, 'c', 'created', 'key_strict_fifo', 'k', NULL);
			INSERT INTO job VALUES (18, 'a', 'created', 'standard', NULL, NULL, true)`,
	}, {
		preset: "pg-boss", table: "job", want: "1",
		sql: `CREATE TABLE job (id int, name text, state text, startafter timestamptz DEFAULT now(), singletonkey text, keepuntil timestamptz);
			INSERT INTO job VALUES (1, 'a', 'created'), (10, '__pgboss__maintenance', 'created'), (11, '__state__completed__a', 'created')`,
	}} {
		f.create(t, c.sql)
		plan := f.plan(t, adopt.Options{Table: c.table})
		assert.Equal(t, c.preset, plan.Preset)
		assert.True(t, plan.Mapping.Watch)
		assert.Equal(t, plan.Mapping, f.plan(t, adopt.Options{Table: c.table, Preset: c.preset}).Mapping)
		assert.Equal(t, c.want, testenv.Scalar[string](t, f.Database,
			`SELECT string_agg(id::text, ' ' ORDER BY id) FROM `+plan.Mapping.Table.SQL()+` WHERE `+plan.Mapping.DueSQL()))

		_, err := f.prepare(t, adopt.Options{Table: c.table, Done: "completed"})
		requireStop(t, err, "--preset none")
	}
}
