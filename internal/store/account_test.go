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

	"github.com/canaryq/canaryq/internal/health/explain"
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
	require.NoError(f.t, queues.Present(f.t.Context(), f.db, "w1", map[string]queues.Worker{queueName: {Verdict: verdict, Kinds: kinds}}))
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
