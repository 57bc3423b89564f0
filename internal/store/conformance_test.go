package store_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

func TestAClaimedJobIsDeliveredWholeAndFinished(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		job := f.claimOne()
		assert.Contains(t, string(job.Job.Payload), "9007199254740993")
		assert.Equal(t, 1, job.Job.Attempt)
		assert.Equal(t, queueName, job.Job.Kind)
		assert.Empty(t, f.claim(5), "a claimed job and the canary are not claimable")
		assert.Equal(t, queue.Counts{Running: 1}, f.look().Counts)

		assert.Equal(t, recorded, f.finish(job, store.Done, 0))
		assert.Equal(t, 1, f.count("{done}"))
		assert.Empty(t, f.claim(5))
		assert.Zero(t, f.look().Counts)
		assert.Zero(t, f.Count(t, "SELECT count(*) FROM canaryq.leases"))
	})
}

func TestRacingClaimsKeepToTheirLimitsAndShareNoJob(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		f.sql("ANALYZE") // Of empty tables, so that the statistics are stale.
		f.addJobs(300)
		settings, err := queues.Read(t.Context(), f.db, queueName)
		require.NoError(t, err)
		var seen sync.Map
		var workers sync.WaitGroup
		for range 4 {
			workers.Go(func() {
				table := queues.Table(f.db, settings)
				for f.count("{done}") < 300 && !t.Failed() {
					claimed, err := table.Claim(t.Context(), store.ClaimRequest{Limit: 7, Lease: time.Minute, Continues: true})
					assert.NoError(t, err)
					assert.LessOrEqual(t, len(claimed), 7)
					var outcomes []store.Outcome
					for _, job := range claimed {
						_, twice := seen.LoadOrStore(job.Job.ID, true)
						assert.False(t, twice)
						outcomes = append(outcomes, store.Outcome{Lease: job.Lease()})
					}
					for _, receipt := range table.Finish(t.Context(), outcomes) {
						assert.Equal(t, recorded, receipt)
					}
				}
			})
		}
		workers.Wait()
	})
}

func TestRetriesWaitCountAndEndDead(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		require.Equal(t, recorded, f.finish(f.claimOne(), store.Retry, 0))
		second := f.claim(1)[0]
		assert.Equal(t, 2, second.Job.Attempt)

		require.Equal(t, recorded, f.finish(second, store.Released, 0))
		again := f.claim(1)[0]
		assert.Equal(t, 2, again.Job.Attempt, "a release gives the attempt back")

		require.Equal(t, recorded, f.finish(again, store.Dead, 0))
		require.Equal(t, recorded, f.finish(f.claimOne(), store.Retry, time.Hour))
		f.sweep()
		assert.Empty(t, f.claim(5))
		assert.Zero(t, f.look().Counts)
		assert.Zero(t, f.count("{done}"))

		records, err := admin.OpenRecords(t.Context(), f.db, queueName)
		require.NoError(t, err)
		dead, err := records.List(t.Context(), admin.Filter{State: "dead", Limit: 9})
		require.NoError(t, err)
		require.Len(t, dead, 1)
		require.Len(t, dead[0].Errors, 2)
		assert.Equal(t, "it broke", dead[0].Errors[1].Error)
		assert.Equal(t, 2, dead[0].Errors[1].Attempt)

		revived, err := records.Repair(t.Context(), admin.Retry, admin.Filter{State: "dead"})
		require.NoError(t, err)
		assert.Equal(t, 1, revived)
		job := f.claim(5)[0].Job
		assert.Equal(t, []int{1, 1}, []int{job.Attempt, job.Revivals})
	})
}

func TestADelayedRetryComesBack(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		require.Equal(t, recorded, f.finish(f.claimOne(), store.Retry, 50*time.Millisecond))
		testenv.Eventually(t, "the retry is claimed", func() bool {
			f.sweep()
			return len(f.claim(1)) == 1
		})
	})
}

func TestAnExpiredLeaseIsRecoveredAndFencesItsHolder(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		f.addJobs(2)
		claimed := f.claimFor(2, time.Millisecond)
		kept, lapsed := claimed[0], claimed[1]
		hold := f.renew(kept)
		assert.Equal(t, store.Held, hold.Status)
		assert.Greater(t, hold.Remaining, 59*time.Minute)

		testenv.Eventually(t, "a lease expires", func() bool { return f.look().HasExpiredLeases })
		expired := f.sweep()
		require.Len(t, expired, 1)
		require.Equal(t, store.Expired{Lease: lapsed.Lease(), Attempt: 1, Kind: lapsed.Job.Kind, StartedAt: expired[0].StartedAt}, expired[0])
		require.Equal(t, recorded, f.finish(lapsed, store.Retry, 0))
		successor := f.claim(1)[0]

		assert.Equal(t, store.Lost, f.renew(lapsed).Status)
		for _, ending := range []store.Ending{store.Done, store.Retry, store.Dead, store.Released} {
			assert.Equal(t, store.WriteResult{Status: store.Lost}, f.finish(lapsed, ending, 0))
		}
		assert.Zero(t, f.count("{done}"))
		assert.Equal(t, recorded, f.finish(successor, store.Done, 0))
	})
}

func TestARescueSparesALeaseThatWasRenewedLate(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		for _, ending := range []store.Ending{store.Released, store.Retry, store.Dead} {
			f.addJobs(2)
			claimed := f.claimFor(2, time.Millisecond)
			testenv.Eventually(t, "both leases expire", func() bool { return len(f.sweep()) == 2 })
			renewed, abandoned := claimed[0], claimed[1]
			require.Equal(t, store.Held, f.renew(renewed).Status)

			results := f.jobs.Finish(t.Context(), []store.Outcome{
				{Lease: renewed.Lease(), Ending: ending, Delay: time.Hour, Rescue: true},
				{Lease: abandoned.Lease(), Ending: ending, Delay: time.Hour, Rescue: true},
			})
			assert.Equal(t, []store.WriteResult{{Status: store.Held}, recorded}, results)
			assert.Equal(t, recorded, f.finish(renewed, store.Done, 0))
		}
	})
}

func TestARescueEndsACallbacksLeaseOnlyOnceThatIsOver(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		job := f.claimOne()
		require.Equal(t, recorded, f.finish(job, store.Later, time.Hour))
		handedOver := store.Lease{ID: job.Job.ID, Token: -job.Token}
		rescue := []store.Outcome{{Lease: handedOver, Ending: store.Retry, Rescue: true}}
		assert.Equal(t, []store.WriteResult{{Status: store.Held}}, f.jobs.Finish(t.Context(), rescue))

		stored, err := f.jobs.Callbacks().StoreReply(t.Context(), handedOver, store.Reply{Error: "it broke"})
		require.NoError(t, err)
		require.True(t, stored)
		assert.Equal(t, []store.WriteResult{recorded}, f.jobs.Finish(t.Context(), rescue))
	})
}

func TestACallbackTakesOnlyTheFirstOfAnErrorAndAResult(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		for _, handedOver := range []bool{false, true} {
			job := f.claimOne()
			lease := job.Lease()
			if handedOver {
				require.Equal(t, recorded, f.finish(job, store.Later, time.Hour))
				lease.Token = -lease.Token
			}
			stored, err := f.jobs.Callbacks().StoreReply(t.Context(), lease, store.Reply{Error: "it broke"})
			require.NoError(t, err)
			require.True(t, stored)
			result := store.Outcome{Lease: lease, Ending: store.Done, ByCallback: true}
			assert.Equal(t, []store.WriteResult{{Status: store.Held}}, f.jobs.Finish(t.Context(), []store.Outcome{result}))
			assert.Zero(t, f.count("{done}"))
		}
	})
}

func TestTheApplicationsWriteWins(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		job := f.claimOne()
		f.sql(f.cancel)
		assert.Equal(t, store.Cancelled, f.renew(job).Status)
		assert.Equal(t, store.WriteResult{Status: store.Cancelled}, f.finish(job, store.Done, 0))
		assert.Zero(t, f.count("{done}"))
		assert.Zero(t, f.look().Counts)
	})
}

func TestLostWritesAreNoticedAndGoThroughLater(t *testing.T) {
	const trigger = `CREATE TRIGGER fault BEFORE UPDATE ON {table} FOR EACH ROW EXECUTE FUNCTION fault()`
	eachShape(t, func(t *testing.T, f *fixture) {
		for _, fault := range [][2]string{
			{`ALTER TABLE {table} ENABLE ROW LEVEL SECURITY`, `ALTER TABLE {table} DISABLE ROW LEVEL SECURITY`},
			{`ALTER TABLE {table} ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON {table} FOR SELECT USING (true)`, `ALTER TABLE {table} DISABLE ROW LEVEL SECURITY`},
			{`CREATE FUNCTION fault() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';` + trigger, `DROP FUNCTION fault CASCADE`},
			{`CREATE FUNCTION fault() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN OLD; END';` + trigger, `DROP FUNCTION fault CASCADE`},
		} {
			job := f.claimOne()
			f.sql(fault[0])
			receipt := f.finish(job, store.Done, 0)
			require.NotNil(t, receipt.Failure, fault[0])
			assert.Equal(t, queue.WritesLost, receipt.Failure.Cause, fault[0])
			assert.Equal(t, f.create != "" && receipt.Status != store.Hidden, receipt.Alone, "one adopted row may be at fault")
			f.sql(fault[1])
			assert.Equal(t, recorded, f.finish(job, store.Done, 0))
		}
	})
}

func TestOneBadRowHarmsNoOther(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		f.addJobs(4)
		f.Exec(t, f.add, 1, `"poison"`)
		claimed := f.claim(5)
		f.sql(`CREATE FUNCTION fault() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
				IF NEW::text LIKE '%poison%' THEN RAISE 'refused %', NEW; END IF; RETURN NEW; END$$;
			CREATE TRIGGER fault BEFORE UPDATE ON {table} FOR EACH ROW EXECUTE FUNCTION fault()`)
		outcomes := make([]store.Outcome, len(claimed))
		for i, job := range claimed {
			outcomes[i] = store.Outcome{Lease: job.Lease(), Ending: store.Dead, Error: "nul \x00 bad \xff " + strings.Repeat("é", 1<<20)}
		}
		for i, receipt := range f.jobs.Finish(t.Context(), outcomes) {
			if string(claimed[i].Job.Payload) != `"poison"` {
				assert.Equal(t, recorded, receipt)
				continue
			}
			require.NotNil(t, receipt.Failure)
			assert.True(t, receipt.Alone)
			assert.NotContains(t, receipt.Failure.Detail, "poison", "a trigger's message may quote the payload")
		}
	})
}

func TestAHeldLockDelaysOnlyItsRow(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		locked := f.claimOne()
		holder, err := f.Admin.Begin(t.Context())
		require.NoError(t, err)
		defer holder.Rollback(t.Context())
		_, err = holder.Exec(t.Context(), f.expand("SELECT FROM {table} FOR UPDATE"))
		require.NoError(t, err)

		free := f.claimOne()
		receipts := f.jobs.Finish(t.Context(), []store.Outcome{{Lease: locked.Lease()}, {Lease: free.Lease()}})
		require.NotNil(t, receipts[0].Failure)
		assert.Equal(t, queue.RowsLocked, receipts[0].Failure.Cause)
		assert.Equal(t, recorded, receipts[1])
		blockers, err := f.jobs.Observer().Blockers(t.Context())
		require.NoError(t, err)
		require.NotEmpty(t, blockers)
		f.sql(blockers[0].EndSQL)
		testenv.Eventually(t, "the write goes through", func() bool { return f.finish(locked, store.Done, 0) == recorded })
	})
}

func TestPausesAndKindsGateClaims(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		f.addJobs(2)
		require.NoError(t, queues.PauseAs(t.Context(), f.db, queueName, ""))
		assert.Empty(t, f.claim(1))
		require.NoError(t, queues.Resume(t.Context(), f.db, queueName))
		require.NoError(t, queues.RecordStop(t.Context(), f.db, queueName, queue.StopAsked, "run 1"))
		require.NoError(t, queues.ClearStop(t.Context(), f.db, queueName, "run 0"))
		assert.Empty(t, f.claim(1), "only that run's stop is cleared")
		require.NoError(t, queues.ClearStop(t.Context(), f.db, queueName, "run 1"))

		claims := func(only bool, kind string) int {
			claimed, err := f.jobs.Claim(t.Context(), store.ClaimRequest{Limit: 1, Kinds: store.KindFilter{Only: only, Kinds: []string{kind}}})
			require.NoError(t, err)
			return len(claimed)
		}
		assert.Equal(t, []int{0, 0, 1, 1}, []int{claims(true, "other"), claims(false, queueName), claims(true, queueName), claims(false, "other")})
	})
}

func TestTheCensusCountsWhatAPolicyHides(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		f.addJobs(3)
		f.Exec(t, f.add, 2, `"secret"`)
		assert.Equal(t, queue.Counts{Due: 5}, f.look().Counts)
		payload := f.mapping.Payload
		if f.create == "" {
			payload = "payload"
		}
		f.sql(`ALTER TABLE {table} ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON {table} USING (` + payload + `::text <> '"secret"')`)
		assert.Equal(t, queue.Counts{Due: 3, Hidden: 2}, f.look().Counts)
		assert.Len(t, f.claim(9), 3)
		assert.Equal(t, 2, f.look().Counts.Hidden)
	})
}

func TestEverythingWorksThroughATransactionPooler(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		f.connect(testenv.PgBouncer(t, f.Database, f.worker))
		for range 8 { // Past the point at which a prepared statement would be reused.
			job := f.claimOne()
			require.Equal(t, store.Held, f.renew(job).Status)
			require.Equal(t, recorded, f.finish(job, store.Done, 0))
			require.True(t, f.look().Census.Taken)
		}
	})
}

// What was left on a connection: by an earlier statement, or by another client of a pooler.
func TestLeftoversOnAConnectionChangeNothing(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		f.sql(`CREATE ROLE {worker}_guest; GRANT {worker}_guest TO {worker}`)
		f.onOneConnection()
		for _, leftover := range []string{
			`CREATE TEMP TABLE jobs (id int)`, `CREATE TEMP TABLE outbox (id int)`, `SET search_path = pg_temp`,
			`SET TimeZone = 'America/Los_Angeles'`, `SET DateStyle = 'German'`, `SET ROLE {worker}_guest`,
			`BEGIN`, `BEGIN ISOLATION LEVEL REPEATABLE READ`,
		} {
			require.NoError(t, f.db.LeaveBehind(t.Context(), f.expand(leftover)))
			assert.Equal(t, recorded, f.finish(f.claimOne(), store.Done, 0), leftover)
			assert.Equal(t, f.worker, f.look().Role, leftover)
		}
	})
}

func TestAChangeToBypassRLSAppliesAtOnce(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		f.onOneConnection()
		f.sql(`ALTER TABLE {table} ENABLE ROW LEVEL SECURITY`)
		f.addJobs(2)
		for range 8 { // Enough for PostgreSQL to settle on a generic plan, if it had a prepared statement.
			require.Empty(t, f.claim(1))
			require.Equal(t, 2, f.look().Counts.Hidden)
		}
		f.sql(`ALTER ROLE {worker} BYPASSRLS`)
		assert.Zero(t, f.look().Counts.Hidden)
		assert.Len(t, f.claim(1), 1)
		f.sql(`ALTER ROLE {worker} NOBYPASSRLS`)
		assert.Positive(t, f.look().Counts.Hidden)
	})
}
