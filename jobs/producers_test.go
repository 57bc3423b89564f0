package jobs_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/operate/jobfile"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
)

func keyed(n int, reversed bool) []jobs.Request {
	requests := make([]jobs.Request, n)
	for i := range requests {
		requests[i] = jobs.Request{Kind: "k", UniqueKey: fmt.Sprintf("%05d", i), Payload: i}
	}
	if reversed {
		slices.Reverse(requests)
	}
	return requests
}

func TestBulkEnqueuesWithKeysInOppositeOrdersDoNotDeadlock(t *testing.T) {
	for name, route := range map[string]struct {
		jobs    int
		enqueue func(context.Context, pgx.Tx, []jobs.Request) (int, error)
	}{
		"SQL": {3, func(ctx context.Context, tx pgx.Tx, requests []jobs.Request) (added int, err error) {
			err = tx.QueryRow(ctx, `SELECT canaryq.enqueue_many($1)`, requests).Scan(&added)
			return added, err
		}},
		"Go": {4100, func(ctx context.Context, tx pgx.Tx, requests []jobs.Request) (int, error) {
			return jobs.EnqueueMany(ctx, tx, requests)
		}},
		"file": {4100, func(ctx context.Context, tx pgx.Tx, requests []jobs.Request) (int, error) {
			var file bytes.Buffer
			for _, request := range requests {
				if err := json.NewEncoder(&file).Encode(request); err != nil {
					return 0, err
				}
			}
			counts, err := jobfile.Enqueue(ctx, tx, &file, jobs.Request{})
			return counts.Enqueued, err
		}},
	} {
		t.Run(name, func(t *testing.T) {
			db, pool := setup(t)
			// With the middle key held, each producer takes all that it can from its own end.
			holder, err := pool.Begin(t.Context())
			require.NoError(t, err)
			defer holder.Rollback(t.Context())
			_, err = jobs.Enqueue(t.Context(), holder, keyed(route.jobs, false)[route.jobs/2])
			require.NoError(t, err)

			var added [2]int
			var producers sync.WaitGroup
			for i := range added {
				producers.Go(func() {
					assert.NoError(t, pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) (err error) {
						added[i], err = route.enqueue(t.Context(), tx, keyed(route.jobs, i == 1))
						return err
					}))
				})
			}
			testenv.Eventually(t, "both producers wait", func() bool {
				return db.Count(t,
					`SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'`) == 2
			})
			_, err = jobs.EnqueueMany(t.Context(), pool, []jobs.Request{{Kind: "other", UniqueKey: "shared with nobody"}})
			require.NoError(t, err)
			require.NoError(t, holder.Rollback(t.Context()))
			producers.Wait()
			assert.Equal(t, route.jobs, added[0]+added[1])
			assert.Equal(t, route.jobs+1, db.Count(t, countJobs))
			assert.Zero(t, db.Count(t, `SELECT count(*) FROM canaryq.staged`))
		})
	}
}

func TestIdsFollowTheOrderGivenAndTheFirstOfTwinsIsKept(t *testing.T) {
	db, pool := setup(t)
	requests := keyed(2100, true)
	requests[1000].UniqueKey = ""
	added, err := jobs.EnqueueMany(t.Context(), pool, append(requests, jobs.Request{Kind: "twin", UniqueKey: "02099"}))
	require.NoError(t, err)
	assert.Equal(t, 2100, added)
	assert.Equal(t, 2100, db.Count(t, countJobs+` AND kind = 'k' AND id = 2100 - payload::integer`))
}

func TestAMistakeInSQLIsRefused(t *testing.T) {
	db, pool := setup(t)
	for call, want := range map[string]string{
		`enqueue_many('[{"kind": "x"}, {"kind": "x", "runat": "2999-01-01T00:00:00Z"}]')`: `unknown key "runat"`,
		`enqueue_many('[{"kind": "x", "id": 7}]')`:                                        `unknown key "id"`,
		`enqueue_many('{"kind": "x"}')`:                                                   "JSON array",
		`enqueue_many('["x"]')`:                                                           "JSON object",
		`enqueue_many('[{"kind": "x", "run_at": "59009-01-01 00:00Z"}]')`:                 "milliseconds",
		`enqueue('x', run_at => to_timestamp(1800000000000))`:                             "milliseconds",
		`enqueue('x', run_at => '0044-03-15 BC')`:                                         "outside the years",
	} {
		_, err := pool.Exec(t.Context(), "SELECT canaryq."+call)
		assert.ErrorContains(t, err, want, call)
	}
	_, err := jobs.Enqueue(t.Context(), pool, jobs.Request{Kind: "x", RunAt: time.Unix(1800000000000, 0)})
	require.ErrorContains(t, err, "milliseconds")
	assert.Zero(t, db.Count(t, countJobs))
}

func TestATransactionThatDoesNotNotifyCanBePrepared(t *testing.T) {
	db, pool := setup(t)
	conn, err := pool.Acquire(t.Context())
	require.NoError(t, err)
	defer conn.Release()
	_, err = conn.Exec(t.Context(), `BEGIN; SET LOCAL canaryq.notify = off;
		SELECT canaryq.enqueue('k'), canaryq.enqueue_many('[{"kind": "k"}]'); PREPARE TRANSACTION '`+db.Name+`'`)
	require.NoError(t, err)
	db.Exec(t, `COMMIT PREPARED '`+db.Name+`'`)
	assert.Equal(t, 2, db.Count(t, countJobs))

	_, err = conn.Exec(t.Context(), `BEGIN; SELECT canaryq.enqueue('k'); PREPARE TRANSACTION '`+db.Name+`'`)
	assert.ErrorContains(t, err, "NOTIFY", "the next transaction notifies again")
}

func TestOpenTransactionsMuteNoLaterProducer(t *testing.T) {
	db, pool := setup(t)
	listener, err := pgx.Connect(t.Context(), db.AdminURL)
	require.NoError(t, err)
	defer listener.Close(t.Context())
	_, err = listener.Exec(t.Context(), "LISTEN canaryq")
	require.NoError(t, err)
	for range 4 {
		open, err := pool.Begin(t.Context())
		require.NoError(t, err)
		defer open.Rollback(t.Context())
		_, err = open.Exec(t.Context(), `SELECT canaryq.enqueue('k'), pg_sleep(0.003) FROM generate_series(1, 10)`)
		require.NoError(t, err)
	}
	assert.LessOrEqual(t, db.Count(t, `SELECT count(*) FROM pg_locks JOIN pg_database d ON d.oid = database
		WHERE locktype = 'advisory' AND datname = current_database()`), 4)

	_, err = jobs.Enqueue(t.Context(), pool, jobs.Request{Kind: "k"})
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	heard, err := listener.WaitForNotification(ctx)
	require.NoError(t, err)
	assert.Equal(t, "default", heard.Payload)
}

func TestEnqueueRunsNoCodeOfANewOwner(t *testing.T) {
	db, pool := setup(t)
	// One connection, so that its plans are cached before each change.
	conn, err := pool.Acquire(t.Context())
	require.NoError(t, err)
	defer conn.Release()
	enqueue := func() (errs []error) {
		for _, call := range []string{`enqueue('k')`, `enqueue('k', max_attempts => 1)`, `enqueue_many('[{"kind": "k"}]')`,
			`stage_jobs('[{"kind": "k"}]')`} {
			_, err := conn.Exec(t.Context(), "SELECT canaryq."+call+" FROM generate_series(1, 7)")
			errs = append(errs, err)
		}
		return errs
	}
	db.Exec(t, `CREATE FUNCTION hook() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
		CREATE FUNCTION mine(text) RETURNS boolean IMMUTABLE LANGUAGE sql AS 'SELECT true';
		CREATE DOMAIN checked AS text CHECK (mine(VALUE));
		ALTER TABLE canaryq.jobs OWNER TO `+db.Role(t, "lesser"))
	for code, undo := range map[string]string{
		`CREATE TRIGGER x BEFORE INSERT ON canaryq.jobs FOR EACH ROW EXECUTE FUNCTION hook()`: `DROP TRIGGER x ON canaryq.jobs`,
		`CREATE RULE x AS ON INSERT TO canaryq.jobs DO ALSO NOTIFY x`:                         `DROP RULE x ON canaryq.jobs`,
		`CREATE INDEX x ON canaryq.jobs (mine(kind))`:                                         `DROP INDEX canaryq.x`,
		`ALTER TABLE canaryq.jobs ADD CONSTRAINT x CHECK (mine(kind))`:                        `ALTER TABLE canaryq.jobs DROP CONSTRAINT x`,
		`ALTER TABLE canaryq.jobs ADD x text DEFAULT current_setting('data_directory')`:       `ALTER TABLE canaryq.jobs DROP x`,
		`ALTER TABLE canaryq.jobs ADD x checked`:                                              `ALTER TABLE canaryq.jobs DROP x`,
	} {
		require.NoError(t, errors.Join(enqueue()...), "a new owner alone loses no job")
		db.Exec(t, code)
		for _, err := range enqueue() {
			require.ErrorContains(t, err, "ALTER TABLE canaryq.jobs OWNER TO postgres", code)
		}
		db.Exec(t, undo)
	}
}
