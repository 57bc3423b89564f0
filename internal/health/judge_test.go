package health

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/queue"
)

var (
	now      = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	recently = now.Add(-time.Second)
	longAgo  = now.Add(-time.Hour)
)

func provenIdle() Evidence {
	identity := queue.Identity{Database: "1/2", Table: "public.t", TableOID: 3}
	return Evidence{Now: now, Thresholds: Thresholds{StallAfter: time.Minute}, Expected: identity, Handles: anyJob, AnyHandles: anyJob, Snapshot: Snapshot{
		Role: "w", Table: "public.t", Identity: identity, Writable: true, SeesAny: true,
		Census: Census{Taken: true, Canary: true}, Canary: Canary{Name: "the canary of public.t", Seen: true},
	}}
}

func anyJob(Waiting) bool { return true }

// passOver has claims leave job 1 behind, from since until now.
func passOver(e *Evidence, since time.Time, obstacle Obstacle) {
	e.Waits, e.Work.ShortClaim, e.Obstacle = Sightings[Waiting]{{ID: "1"}: since}, e.Now, obstacle
}

func unhandled(e *Evidence, since time.Time) {
	e.Waits, e.AnyHandles = Sightings[Waiting]{{ID: "1", Kind: "k"}: since}, func(Waiting) bool { return false }
}

func downAndTriedUntil(e *Evidence, after time.Duration) {
	e.Work.HandlerDownSince, e.Work.Attempts = longAgo, map[string]Attempts{"k": {NextTry: longAgo.Add(after)}}
}

func noCensus(e *Evidence, read doctor.Access) {
	e.Guarded, e.Census, e.Catalog = true, Census{}, &doctor.Report{Read: read, Update: doctor.Conditional}
}

var findings = []struct {
	name   string
	change func(*Evidence)
	want   string // State, cause, and whether it is in grace.
}{
	{"nothing", func(*Evidence) {}, "idle  false"},
	{"due jobs", func(e *Evidence) { e.Head = []Waiting{{ID: "1"}} }, "working  false"},
	{"running jobs", func(e *Evidence) { e.Counts.Running = 1 }, "working  false"},

	{"another database", func(e *Evidence) { e.Identity.Database = "1/9" }, "blind database_changed false"},
	{"another table of the name", func(e *Evidence) { e.Identity.TableOID = 9 }, "blind table_replaced false"},
	{"a new mapping", func(e *Evidence) { e.Expected.Table, e.Expected.TableOID = "public.old", 9 }, "idle  false"},
	{"a standby", func(e *Evidence) { e.ReadOnly = true }, "denied read_only false"},

	{"canary hidden", func(e *Evidence) { e.Canary.Seen = false }, "blind canary_hidden false"},
	{"canary deleted", func(e *Evidence) { e.Canary.Seen, e.Census.Canary = false, false }, "blind canary_missing false"},
	{"canary deleted, by the catalog", func(e *Evidence) { noCensus(e, doctor.Full); e.Canary.Seen = false }, "blind canary_missing false"},
	{"canary table hidden", func(e *Evidence) { e.Canary.TableUnseen = true }, "blind canary_hidden false"},
	{"canary unlockable", func(e *Evidence) { e.Canary.Unlockable = true }, "blind updates_hidden false"},

	{"hidden jobs", func(e *Evidence) { e.Counts.Hidden = 1 }, "blind jobs_hidden false"},
	{"only finished rows, all hidden", func(e *Evidence) { e.Census.AnyRow = true }, "blind jobs_hidden false"},
	{"no census, full access", func(e *Evidence) { noCensus(e, doctor.Full) }, "idle  false"},
	{"no census, no access", func(e *Evidence) { noCensus(e, doctor.None) }, "blind jobs_hidden false"},
	{"no census, some access", func(e *Evidence) { noCensus(e, doctor.Conditional) }, "unverified census_unavailable false"},
	{"no census, a context that is set", func(e *Evidence) { noCensus(e, doctor.NeedsContext) }, "unverified census_unavailable false"},
	{"no census, a context that is not", func(e *Evidence) { noCensus(e, doctor.NeedsContext); e.SeesAny = false }, "blind jobs_hidden false"},

	{"no right to update", func(e *Evidence) { e.Writable = false }, "denied permission_denied false"},
	{"writes lost", func(e *Evidence) { e.Work.WriteFailure = &Failure{Cause: queue.WritesLost, Since: recently} }, "blind writes_lost false"},
	{"claims refused", func(e *Evidence) { e.Work.ClaimFailure = &Failure{Cause: queue.StatementRefused, Since: recently} }, "denied statement_refused false"},
	{"a short outage", func(e *Evidence) { e.Failure = &Failure{Cause: queue.NoConnection, Since: recently} }, "unreachable no_connection true"},
	{"a long outage", func(e *Evidence) { e.Failure = &Failure{Cause: queue.NoConnection, Since: longAgo} }, "unreachable no_connection false"},
	{"a claim that failed once, long ago", func(e *Evidence) { e.Work.ClaimFailure = failedAt(longAgo) }, "unreachable no_connection true"},
	{"a write that failed once, long ago", func(e *Evidence) { e.Work.WriteFailure = failedAt(longAgo) }, "unreachable no_connection true"},
	{"claims that failed through the grace", func(e *Evidence) {
		e.Work.ClaimFailure = failedAt(longAgo, longAgo.Add(e.StallAfter))
	}, "unreachable no_connection false"},
	{"a short table lock", func(e *Evidence) { e.Failure = &Failure{Cause: queue.TableLocked, Since: recently} }, "stalled table_locked true"},

	{"fresh leftovers", func(e *Evidence) { passOver(e, recently, Locked) }, "idle  false"},
	{"filtered leftovers", func(e *Evidence) { passOver(e, recently, Filtered) }, "blind updates_hidden false"},
	{"locked leftovers", func(e *Evidence) { passOver(e, longAgo, Locked) }, "stalled rows_locked false"},
	{"other leftovers", func(e *Evidence) { passOver(e, longAgo, NoObstacle) }, "stalled unclaimable false"},
	{"no handler", func(e *Evidence) { unhandled(e, longAgo) }, "stalled no_handler false"},
	{"handler just down", func(e *Evidence) { e.Work.HandlerDownSince = recently }, "idle  false"},
	{"handler just hung", func(e *Evidence) { e.Work.HandlerHungSince = recently }, "idle  false"},
	{"handler long hung", func(e *Evidence) { e.Work.HandlerHungSince = longAgo }, "stalled handler_hung false"},
	{"handler long down", func(e *Evidence) { e.Work.HandlerDownSince = longAgo }, "stalled handler_down false"},
	{"handler down, and its job not back for a retry", func(e *Evidence) { downAndTriedUntil(e, time.Second) }, "idle  false"},
	{"handler down through the grace", func(e *Evidence) { downAndTriedUntil(e, e.StallAfter) }, "stalled handler_down false"},
	{"unknown statuses", func(e *Evidence) { e.Odd = Sightings[OddRow]{{}: longAgo} }, "stalled unknown_status false"},
	{"orphans", func(e *Evidence) { e.Odd = Sightings[OddRow]{{Orphan: true}: longAgo} }, "stalled orphaned false"},
}

// failedAt is what tries at those times leave behind, when none finds the server.
func failedAt(tries ...time.Time) (failure *Failure) {
	for _, at := range tries {
		failure = Failure{Cause: queue.NoConnection}.Following(failure, at)
	}
	return failure
}

func describe(v queue.Verdict) string { return fmt.Sprint(v.State, " ", v.Cause, " ", v.InGrace) }

func TestEachCheck(t *testing.T) {
	t.Parallel()
	for _, c := range findings {
		e := provenIdle()
		c.change(&e)
		verdict := judgeOnce(e)
		assert.Equal(t, c.want, describe(verdict), c.name)
		if !verdict.Healthy() {
			assert.Contains(t, verdict.Summary, "public.t", c.name)
			assert.NotEmpty(t, verdict.Fix, c.name)
		}
	}
}

func TestAPauseExcusesAStallAndNotBlindness(t *testing.T) {
	t.Parallel()
	e := provenIdle()
	e.Paused = true
	passOver(&e, longAgo, NoObstacle)
	assert.Equal(t, queue.Paused, judgeOnce(e).State)
	e.Counts.Hidden = 1
	assert.Equal(t, queue.Blind, judgeOnce(e).State)
}

func TestAnOutageOfTemporalIsFoundAndHidesNoOtherTrouble(t *testing.T) {
	t.Parallel()
	e := provenIdle()
	e.TemporalAwaySince = recently
	assert.Equal(t, "unreachable no_temporal true", describe(judgeOnce(e)))
	e.TemporalAwaySince, e.Failure = longAgo, &Failure{Cause: queue.NoConnection, Since: recently}
	assert.Equal(t, "unreachable no_temporal false", describe(judgeOnce(e)))
	e.Failure.Since = longAgo
	assert.Equal(t, "unreachable no_connection false", describe(judgeOnce(e)))
}

func TestAWatcherNeedsNoRightToWrite(t *testing.T) {
	t.Parallel()
	e := provenIdle()
	e.Watch, e.Writable, e.Catalog = true, false, &doctor.Report{Read: doctor.Full, Update: doctor.None}
	assert.Equal(t, queue.Idle, judgeOnce(e).State)
	stand(&e, longAgo, lanesOf("a")...)
	assert.Equal(t, queue.NotTaken, judgeOnce(e).Cause)
}

func TestHiddenJobsAreNeverHealthyWhateverElseIsFound(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		e := provenIdle()
		for range 4 {
			findings[random.IntN(len(findings))].change(&e)
		}
		e.Counts.Hidden = 1
		if verdict := judgeOnce(e); e.Failure == nil {
			assert.Equal(t, queue.Blind, verdict.State)
		} else {
			assert.False(t, verdict.Healthy())
		}
	}
}

func TestARefusedOutcomeAndARefusedClaimAreBothNamed(t *testing.T) {
	t.Parallel()
	e, failure := provenIdle(), Failure{Cause: queue.StatementRefused, Since: recently}
	e.Work.WriteFailure, e.Work.Unwritten = &failure, []string{"3"}
	e.Refused = Refused{IDs: []string{"2"}, Failure: failure}
	assert.Regexp(t, `record 1 outcome \(id "3"\).*claim 1 due job \(id "2"\)`, judgeOnce(e).Summary)
	e.Work.WritesAreAlone = true
	assert.Contains(t, judgeOnce(e).Fix, "Correct those rows")
}

func judgeOnce(e Evidence) queue.Verdict { return new(Troubles).Preview(e) }
