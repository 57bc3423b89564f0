package store_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/explain"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
)

func (f *fixture) why(db *store.DB, id string) explain.Answer {
	f.t.Helper()
	answer, err := explain.Why(f.t.Context(), db, explain.Question{Queue: queueName, ID: id})
	require.NoError(f.t, err)
	require.NotEmpty(f.t, answer.Summary)
	return answer
}

// present records a live worker of the fixture's role. Nil kinds are all kinds.
func (f *fixture) present(kinds []string, pace queue.Pace) {
	f.t.Helper()
	verdict := queue.Verdict{State: queue.Working, Role: f.worker, Pace: pace}
	require.NoError(f.t, queues.Present(f.t.Context(), f.db, "w1", map[string]queue.Verdict{queueName: verdict}, kinds))
}

// is matches the rows with these ids.
func (f *fixture) is(ids ...string) string {
	list := "NULL"
	for _, id := range ids {
		list += ", " + mapping.Literal(id)
	}
	if f.create == "" {
		return "id IN (" + list + ")"
	}
	return mapping.Quote(f.mapping.ID) + " IN (" + list + ")"
}

// lock holds rows until the returned function is called.
func (f *fixture) lock(ids ...string) (pid uint32, release func()) {
	f.t.Helper()
	conn, err := pgx.Connect(f.t.Context(), f.AdminURL)
	require.NoError(f.t, err)
	_, err = conn.Exec(f.t.Context(), "BEGIN; SELECT FROM "+f.table+" WHERE "+f.is(ids...)+" FOR UPDATE")
	require.NoError(f.t, err)
	return conn.PgConn().PID(), func() {
		_, err := conn.Exec(f.t.Context(), "ROLLBACK")
		require.NoError(f.t, err)
		conn.Close(f.t.Context())
	}
}

// Each job is given a history and a fault at random, which predict its reason.
// The operator and the worker must be told that reason, and a claim must then
// take exactly the jobs that were said to be in line.
func TestEveryJobHasOneReasonAndAClaimAgreesWithIt(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		for round := range 4 {
			seed := uint64(100*len(f.name) + round)
			random := rand.New(rand.NewPCG(seed, 0))
			f.sql(`DELETE FROM {table} WHERE NOT coalesce(` + f.isCanary() + `, false); DELETE FROM canaryq.leases; DELETE FROM canaryq.pauses; DELETE FROM canaryq.stops;
				DROP POLICY IF EXISTS reads ON {table}; DROP POLICY IF EXISTS writes ON {table}; ALTER TABLE {table} DISABLE ROW LEVEL SECURITY`)

			want := map[string]queue.Reason{}
			f.addJobs(10)
			var locked, unseen, unwritable []string
			for _, job := range f.claim(10) {
				id := job.Job.ID
				switch history := random.IntN(10); history {
				case 0:
					want[id] = queue.ReasonRunning
				case 1:
					want[id] = queue.ReasonFinished
					f.finish(job, []store.Ending{store.Done, store.Dead}[random.IntN(2)], 0)
				case 2:
					want[id] = queue.ReasonNotDue
					f.finish(job, []store.Ending{store.Retry, store.Released}[random.IntN(2)], time.Hour)
				default:
					want[id] = queue.ReasonInLine
					f.finish(job, []store.Ending{store.Retry, store.Released}[random.IntN(2)], time.Duration(random.IntN(2))*time.Millisecond)
					switch history {
					case 3:
						locked = append(locked, id)
					case 4:
						unseen = append(unseen, id)
					case 5:
						unwritable = append(unwritable, id)
					}
				}
			}

			if f.create == "" {
				f.addJobsThatWait(random, want)
			}

			var kinds []string
			order := []queue.Reason{"", "", queue.ReasonPaused, queue.ReasonStopped, queue.ReasonNoHandler}[random.IntN(5)*min(round, 1)]
			switch order {
			case queue.ReasonPaused:
				f.sql(`INSERT INTO canaryq.pauses (queue) VALUES ('q')`)
			case queue.ReasonStopped:
				require.NoError(t, queues.RecordStop(t.Context(), f.db, queueName, queue.StopAsked, "run"))
			case queue.ReasonNoHandler:
				kinds = []string{"another"}
			default:
			}
			for id, reason := range want {
				switch {
				case reason != queue.ReasonInLine:
				case slices.Contains(unseen, id), order == "" && slices.Contains(unwritable, id):
					want[id] = queue.ReasonHidden
				case order != "":
					want[id] = order
				case slices.Contains(locked, id):
					want[id] = queue.ReasonLocked
				}
			}
			f.Exec(t, `ALTER TABLE `+f.table+` ENABLE ROW LEVEL SECURITY;
				CREATE POLICY reads ON `+f.table+` FOR SELECT USING ((`+f.is(unseen...)+`) IS NOT TRUE);
				CREATE POLICY writes ON `+f.table+` FOR UPDATE USING ((`+f.is(unwritable...)+`) IS NOT TRUE)`)
			f.present(kinds, queue.Pace{})
			_, release := f.lock(locked...)

			var inLine, claimed []string
			for id, reason := range want {
				asker := []*store.DB{f.db, f.admin}[random.IntN(2)]
				answer := f.why(asker, id)
				assert.Equal(t, reason, answer.Reason, "seed %d, asked by %s: %s", seed, asker.Role(), answer.Summary)
				if answer.Reason == queue.ReasonInLine {
					inLine = append(inLine, id)
				}
			}
			f.sweep()
			jobs, err := f.jobs.Claim(t.Context(), store.ClaimRequest{Limit: 100, Lease: time.Minute, Kinds: store.KindFilter{Only: kinds != nil, Kinds: kinds}})
			require.NoError(t, err)
			for _, job := range jobs {
				claimed = append(claimed, job.Job.ID)
			}
			assert.ElementsMatch(t, inLine, claimed, "seed %d", seed)
			release()
		}
	})
}

// addJobsThatWait adds some with the options that only canaryq.jobs has.
func (f *fixture) addJobsThatWait(random *rand.Rand, want map[string]queue.Reason) {
	f.t.Helper()
	add := func(options string, reason queue.Reason) string {
		id := strconv.Itoa(f.Count(f.t, `SELECT canaryq.enqueue('q', queue => 'q', `+options+`)`))
		want[id] = reason
		return id
	}
	parent := add(`run_at => now() + interval '1 hour'`, queue.ReasonNotDue)
	for range 4 {
		switch random.IntN(3) {
		case 0:
			parent = add(`after => ARRAY[`+parent+`]`, queue.ReasonDependency)
		case 1:
			f.sql(`UPDATE {table} SET expires_at = now() WHERE id = ` + add(`priority => 1`, queue.ReasonExpired))
		default:
			add(`expires_at => now() + interval '1 hour'`, queue.ReasonInLine)
		}
	}
}

func (f *fixture) isCanary() string {
	if f.create == "" {
		return "id = 0"
	}
	return "false"
}

func TestWhyGivesTheFactsBehindEachReason(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	failed := f.claimOne()
	f.finish(failed, store.Retry, time.Hour)
	assert.Regexp(t, `attempt 1.*backoff.*in (1h|59m).*it broke`, f.why(f.db, failed.Job.ID).Summary)
	discreet, err := explain.Why(t.Context(), f.db, explain.Question{Queue: queueName, ID: failed.Job.ID, WithoutErrors: true})
	require.NoError(t, err)
	assert.NotContains(t, discreet.Summary+discreet.LastError, "it broke")

	f.addJobs(30)
	assert.Equal(t, queue.ReasonNoWorker, f.why(f.db, "21").Reason)
	f.present(nil, queue.Pace{Slots: 2, Busy: 2, PerSecond: 0.5})
	answer := f.why(f.admin, "21")
	assert.Equal(t, 20, answer.Place)
	assert.InDelta(t, 40, answer.ExpectedWait, 0.1)
	resting := queue.Verdict{State: queue.Working, Summary: "It rests.", Role: f.worker, Pace: queue.Pace{Slots: 100}}
	require.NoError(t, queues.Present(t.Context(), f.db, "w1", map[string]queue.Verdict{queueName: resting}, nil))
	assert.Contains(t, f.why(f.admin, "21").Summary, "It rests.")

	_, releaseOlder := f.lock("3")
	holder, release := f.lock("21")
	assert.Contains(t, f.why(f.db, "21").Fix, "pg_terminate_backend("+strconv.Itoa(int(holder))+")")
	release()
	releaseOlder()

	f.sql(`SELECT canaryq.enqueue('k', queue => 'emials'); INSERT INTO canaryq.workers (queue, name, seen_at) VALUES ('emails', 'w2', now())`)
	answer = f.why(f.db, "32")
	assert.Equal(t, "emials", answer.Queue)
	assert.Contains(t, answer.Summary, "Workers serve emails")

	f.sql(`ALTER TABLE {table} ENABLE ROW LEVEL SECURITY; CREATE POLICY tenants_only ON {table} USING (kind = 'other')`)
	assert.Contains(t, f.why(f.admin, "21").Summary, "tenants_only")
	f.sql(`ALTER TABLE canaryq.pauses ENABLE ROW LEVEL SECURITY`)
	assert.Contains(t, f.why(f.db, "21").Summary, "canaryq.pauses")

	_, err = explain.Why(t.Context(), f.admin, explain.Question{Queue: queueName, ID: "999"})
	require.ErrorIs(t, err, explain.ErrNoJob)
	_, err = explain.Why(t.Context(), f.admin, explain.Question{Queue: queueName, ID: "1; DROP"})
	require.ErrorIs(t, err, explain.ErrNotAnID)
}

func TestWhyKnowsTheRowsOfAnAdoptedTableThatNoClaimWillTake(t *testing.T) {
	t.Parallel()
	f := setup(t, partitioned)
	f.sql(`INSERT INTO parts (id, stage) OVERRIDING SYSTEM VALUE VALUES (1, 1), (2, 7), (3, 9)`)
	assert.Equal(t, queue.ReasonOrphaned, f.why(f.db, "1").Reason)
	for _, id := range []string{"1", "2"} {
		assert.Contains(t, f.why(f.db, id).Fix, "--apply --queue "+queueName, "it can be pasted")
	}
	assert.Equal(t, queue.ReasonUnknownStatus, f.why(f.db, "2").Reason)
	assert.Equal(t, queue.ReasonFinished, f.why(f.admin, "3").Reason)
	_, err := explain.Why(t.Context(), f.db, explain.Question{Queue: queueName, ID: "x"})
	require.ErrorIs(t, err, explain.ErrNotAnID)

	f.sql(`UPDATE canaryq.mappings SET mapping = mapping || '{"where": "id <> 4"}'`)
	_, err = explain.Why(t.Context(), f.admin, explain.Question{Queue: queueName, ID: "4"})
	require.ErrorContains(t, err, "outside the queue's scope, which is id <> 4")
}

func TestWhySaysThatAnOutcomeIsRefused(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		if f.create == "" {
			return
		}
		job := f.claimOne()
		f.present(nil, queue.Pace{})
		assert.Equal(t, queue.ReasonRunning, f.why(f.db, job.Job.ID).Reason)
		f.sql(`CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE EXCEPTION ''no''; END';
			CREATE TRIGGER refuse BEFORE UPDATE OR DELETE ON {table} FOR EACH ROW EXECUTE FUNCTION refuse()`)
		require.NotNil(t, f.finish(job, store.Done, 0).Failure)
		answer := f.why(f.db, job.Job.ID)
		assert.Equal(t, queue.ReasonClaimsFail, answer.Reason)
		assert.Regexp(t, `outcome cannot be recorded.*P0001`, answer.Summary)

		f.sql(`UPDATE canaryq.leases SET token = token + 1`)
		assert.Equal(t, queue.ReasonRunning, f.why(f.db, job.Job.ID).Reason, "a later attempt has not been refused")
	})
}

func TestQueuesListsThoseWithJobsAMappingOrAWorker(t *testing.T) {
	t.Parallel()
	f := setup(t, outbox)
	f.addJobs(3)
	f.present(nil, queue.Pace{})
	f.sql(`SELECT canaryq.enqueue('k', queue => 'emials'), canaryq.enqueue('k', queue => 'later', run_at => 'infinity');
		INSERT INTO canaryq.workers (queue, name, seen_at) VALUES ('emails', 'w2', now()), ('gone', 'w3', now() - interval '1 hour')`)
	for _, db := range []*store.DB{f.db, f.admin} {
		overviews, err := explain.Queues(t.Context(), db)
		require.NoError(t, err)
		var rows []string
		for _, o := range overviews {
			rows = append(rows, o.Queue+" "+string(o.State)+" "+string(o.Cause)+" "+strconv.Itoa(o.Due))
		}
		require.Equal(t, []string{"emails idle  0", "emials no_worker unserved 1", "later no_worker  0", "q working  3"}, rows)
		assert.Equal(t, 1, *overviews[2].Scheduled)
	}
}
