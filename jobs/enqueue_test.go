package jobs_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
)

// setup returns a database, and a pool of a role that may only enqueue.
func setup(t *testing.T) (*testenv.Database, *pgxpool.Pool) {
	t.Helper()
	t.Parallel()
	db := testenv.NewMigrated(t)
	producer := db.Role(t, "producer")
	require.NoError(t, testenv.Migrate(t.Context(), testenv.Open(t, db.AdminURL), admin.Roles{Producers: []string{producer}}))
	return db, db.Pool(t, producer)
}

const countJobs = `SELECT count(*) FROM canaryq.jobs WHERE id <> 0`

func TestEveryOptionIsStoredAlikeByOneAndByMany(t *testing.T) {
	db, pool := setup(t)
	ctx := trace.ContextWithSpanContext(t.Context(),
		trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}}))
	request := jobs.Request{
		Kind: " mail ", Payload: map[string]int64{"n": 1<<53 + 1}, Queue: "q",
		RunAt:    time.Date(2100, 1, 1, 9, 0, 0, 0, time.FixedZone("", 9*3600)),
		Priority: -3, MaxAttempts: 4, Timeout: 36 * time.Hour, UniqueKey: "one",
	}
	_, err := jobs.Enqueue(ctx, pool, request)
	require.NoError(t, err)
	request.UniqueKey = "many"
	added, err := jobs.EnqueueMany(ctx, pool,
		[]jobs.Request{request, request, {Kind: "bare"}, {Kind: "null", Payload: json.RawMessage("null")}})
	require.NoError(t, err)
	assert.Equal(t, 3, added)
	assert.Equal(t, 2, db.Count(t, countJobs+` AND (kind, payload, queue, state, run_at, priority, max_attempts, timeout) =
		('mail', '{"n": 9007199254740993}', 'q', 'scheduled', '2100-01-01Z', -3, 4, '36h') AND trace_parent LIKE '00-0100%-0200%'`))
	assert.Equal(t, 2,
		db.Count(t, countJobs+` AND (kind, payload) IN (('bare', '{}'), ('null', 'null')) AND queue = 'default' AND state = 'ready'`))
}

func TestAJobExistsOnlyIfItsTransactionCommits(t *testing.T) {
	db, pool := setup(t)
	changedMind := errors.New("changed my mind")
	require.ErrorIs(t, pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error {
		_, err := jobs.Enqueue(t.Context(), tx, jobs.Request{Kind: "k"})
		require.NoError(t, err)
		return changedMind
	}), changedMind)
	assert.Zero(t, db.Count(t, countJobs))
}

func TestRacingProducersMakeOneJobWhileItIsUnfinished(t *testing.T) {
	db, pool := setup(t)
	for round, state := range []string{"done", "dead", "cancelled"} {
		ids := make([]string, 12)
		var producers sync.WaitGroup
		for i := range ids {
			producers.Go(func() {
				var err error
				ids[i], err = jobs.Enqueue(t.Context(), pool, jobs.Request{Kind: "k", UniqueKey: "same"})
				assert.NoError(t, err)
			})
		}
		producers.Wait()
		assert.Len(t, slices.Compact(ids), 1)
		assert.Equal(t, round+1, db.Count(t, countJobs))
		db.Exec(t, `UPDATE canaryq.jobs SET state = $1 WHERE id <> 0`, state)
	}
}

func TestPayloadsAreTakenUpToOneMiB(t *testing.T) {
	_, pool := setup(t)
	for _, filler := range []string{`"x"`, `[1,"a b\" ",{"c":2}]`} {
		for extra, fits := range []bool{true, false} {
			body := "[" + strings.Repeat(filler+",", jobs.MaxPayload/(len(filler)+1)-2)
			payload := body + `"` + strings.Repeat(" ", jobs.MaxPayload-len(body)-3+extra) + `"]`
			require.Len(t, payload, jobs.MaxPayload+extra)
			if _, err := jobs.Enqueue(t.Context(), pool, jobs.Request{Kind: "k", Payload: json.RawMessage(payload)}); fits {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, "larger than 1 MiB")
			}
		}
	}
}

func TestASmallPayloadThatItsNumbersSwellIsRefusedForThem(t *testing.T) {
	_, pool := setup(t)
	for number, times := range map[string]int{"1.5e-300": 5000, "-1e308": 5000, "12345.678E+200": 50_000, `{"n":1e-9000}`: 200} {
		request := jobs.Request{Kind: "k", Payload: json.RawMessage("[" + strings.Repeat(number+",", times) + "0]")}
		_, err := jobs.Enqueue(t.Context(), pool, request)
		require.ErrorContains(t, err, "the payload's numbers", number)
		_, err = jobs.EnqueueMany(t.Context(), pool, []jobs.Request{{Kind: "k"}, request})
		require.ErrorContains(t, err, "the payload's numbers", number)
	}
}

func TestABadRequestIsNamedAndNoneIsEnqueued(t *testing.T) {
	db, pool := setup(t)
	for want, bad := range map[string]jobs.Request{
		"the kind": {}, "a queue's name": {Kind: "k", Queue: "a b"}, "max_attempts": {Kind: "k", MaxAttempts: -1},
		"the timeout": {Kind: "k", Timeout: -time.Second},
		"Unicode":     {Kind: "k", Payload: "\x00"}, "unsupported type": {Kind: "k", Payload: func() {}},
		"unique key": {Kind: "k", UniqueKey: strings.Repeat("k", 1001)},
	} {
		_, err := jobs.Enqueue(t.Context(), pool, bad)
		require.ErrorContains(t, err, want)
		_, err = jobs.EnqueueMany(t.Context(), pool, append(slices.Repeat([]jobs.Request{{Kind: "good"}}, 2003), bad))
		require.ErrorContains(t, err, "request 2003")
		require.ErrorContains(t, err, want)
	}
	assert.Zero(t, db.Count(t, countJobs))
}

func TestAnInsertThatATriggerDiscardsIsAnError(t *testing.T) {
	db, pool := setup(t)
	db.Exec(t, `CREATE FUNCTION discard() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
		CREATE TRIGGER discard BEFORE INSERT ON canaryq.jobs FOR EACH ROW EXECUTE FUNCTION discard()`)
	_, err := jobs.Enqueue(t.Context(), pool, jobs.Request{Kind: "k", UniqueKey: "key"})
	require.ErrorContains(t, err, "not stored")
	_, err = jobs.EnqueueMany(t.Context(), pool, []jobs.Request{{Kind: "k"}})
	require.ErrorContains(t, err, "not stored")
}
