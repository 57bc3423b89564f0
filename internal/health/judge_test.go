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
	return Evidence{Now: now, StallAfter: time.Minute, Expected: identity, Snapshot: Snapshot{
		Role: "w", Table: "public.t", Identity: identity, Writable: true, SeesAny: true,
		Census: Census{Taken: true, Canary: true}, Canary: Canary{Name: "the canary of public.t", Seen: true},
	}}
}

func noCensus(e *Evidence, read doctor.Access) {
	e.Snapshot.Guarded, e.Snapshot.Census, e.Catalog = true, Census{}, &doctor.Report{Read: read, Update: doctor.Conditional}
}

var findings = []struct {
	name   string
	change func(*Evidence)
	want   string // State, cause, and whether it is in grace.
}{
	{"nothing", func(*Evidence) {}, "idle  false"},
	{"due jobs", func(e *Evidence) { e.Snapshot.Head = []Waiting{{ID: "1"}} }, "working  false"},
	{"running jobs", func(e *Evidence) { e.Snapshot.Counts.Running = 1 }, "working  false"},

	{"another database", func(e *Evidence) { e.Snapshot.Identity.Database = "1/9" }, "blind database_changed false"},
	{"another table of the name", func(e *Evidence) { e.Snapshot.Identity.TableOID = 9 }, "blind table_replaced false"},
	{"a new mapping", func(e *Evidence) { e.Expected.Table, e.Expected.TableOID = "public.old", 9 }, "idle  false"},
	{"a standby", func(e *Evidence) { e.Snapshot.ReadOnly = true }, "denied read_only false"},

	{"canary hidden", func(e *Evidence) { e.Snapshot.Canary.Seen = false }, "blind canary_hidden false"},
	{"canary deleted", func(e *Evidence) { e.Snapshot.Canary.Seen, e.Snapshot.Census.Canary = false, false }, "blind canary_missing false"},
	{"canary deleted, by the catalog", func(e *Evidence) { noCensus(e, doctor.Full); e.Snapshot.Canary.Seen = false }, "blind canary_missing false"},
	{"canary table hidden", func(e *Evidence) { e.Snapshot.Canary.TableUnseen = true }, "blind canary_hidden false"},
	{"canary unlockable", func(e *Evidence) { e.Snapshot.Canary.Unlockable = true }, "blind updates_hidden false"},

	{"hidden jobs", func(e *Evidence) { e.Snapshot.Counts.Hidden = 1 }, "blind jobs_hidden false"},
	{"only finished rows, all hidden", func(e *Evidence) { e.Snapshot.Census.AnyRow = true }, "blind jobs_hidden false"},
	{"no census, full access", func(e *Evidence) { noCensus(e, doctor.Full) }, "idle  false"},
	{"no census, no access", func(e *Evidence) { noCensus(e, doctor.None) }, "blind jobs_hidden false"},
	{"no census, some access", func(e *Evidence) { noCensus(e, doctor.Conditional) }, "unverified census_unavailable false"},
	{"no census, a context that is set", func(e *Evidence) { noCensus(e, doctor.NeedsContext) }, "unverified census_unavailable false"},
	{"no census, a context that is not", func(e *Evidence) { noCensus(e, doctor.NeedsContext); e.Snapshot.SeesAny = false }, "blind jobs_hidden false"},

	{"no right to update", func(e *Evidence) { e.Snapshot.Writable = false }, "denied permission_denied false"},
	{"writes lost", func(e *Evidence) { e.Work.WriteFailure = &Failure{Cause: queue.WritesLost, Since: recently} }, "blind writes_lost false"},
	{"claims refused", func(e *Evidence) { e.Work.ClaimFailure = &Failure{Cause: queue.StatementRefused, Since: recently} }, "denied statement_refused false"},
	{"a short outage", func(e *Evidence) { e.Failure = &Failure{Cause: queue.NoConnection, Since: recently} }, "unreachable no_connection true"},
	{"a long outage", func(e *Evidence) { e.Failure = &Failure{Cause: queue.NoConnection, Since: longAgo} }, "unreachable no_connection false"},
	{"a short table lock", func(e *Evidence) { e.Failure = &Failure{Cause: queue.TableLocked, Since: recently} }, "stalled table_locked true"},

	{"fresh leftovers", func(e *Evidence) {
		e.Leftovers = Leftovers{Rows: Rows{IDs: []string{"1"}, Since: recently}, Obstacle: Locked}
	}, "idle  false"},
	{"filtered leftovers", func(e *Evidence) { e.Leftovers = Leftovers{Rows: Rows{Since: recently}, Obstacle: Filtered} }, "blind updates_hidden false"},
	{"locked leftovers", func(e *Evidence) {
		e.Leftovers = Leftovers{Rows: Rows{Since: longAgo}, Overdue: true, Obstacle: Locked}
	}, "stalled rows_locked false"},
	{"other leftovers", func(e *Evidence) { e.Leftovers = Leftovers{Rows: Rows{Since: longAgo}, Overdue: true} }, "stalled unclaimable false"},
	{"no handler", func(e *Evidence) { e.Unhandled = Unhandled{Kinds: []string{"k"}, Since: longAgo} }, "stalled no_handler false"},
	{"handler just down", func(e *Evidence) { e.Work.HandlerDownSince = recently }, "idle  false"},
	{"handler just hung", func(e *Evidence) { e.Work.HandlerHungSince = recently }, "idle  false"},
	{"handler long hung", func(e *Evidence) { e.Work.HandlerHungSince = longAgo }, "stalled handler_hung false"},
	{"handler long down", func(e *Evidence) { e.Work.HandlerDownSince = longAgo }, "stalled handler_down false"},
	{"unknown statuses", func(e *Evidence) { e.Odd = OddRows{Unknown: Rows{Since: longAgo}} }, "stalled unknown_status false"},
	{"orphans", func(e *Evidence) { e.Odd = OddRows{Orphans: Rows{Since: longAgo}} }, "stalled orphaned false"},
}

func describe(v queue.Verdict) string { return fmt.Sprint(v.State, " ", v.Cause, " ", v.InGrace) }

func TestEachCheck(t *testing.T) {
	t.Parallel()
	for _, c := range findings {
		e := provenIdle()
		c.change(&e)
		verdict := Judge(e)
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
	e.Paused, e.Leftovers = true, Leftovers{Rows: Rows{Since: longAgo}, Overdue: true}
	assert.Equal(t, queue.Paused, Judge(e).State)
	e.Snapshot.Counts.Hidden = 1
	assert.Equal(t, queue.Blind, Judge(e).State)
}

func TestAnOutageOfTemporalIsFoundAndHidesNoOtherTrouble(t *testing.T) {
	t.Parallel()
	e := provenIdle()
	e.TemporalAwaySince = recently
	assert.Equal(t, "unreachable no_temporal true", describe(Judge(e)))
	e.TemporalAwaySince, e.Failure = longAgo, &Failure{Cause: queue.NoConnection, Since: recently}
	assert.Equal(t, "unreachable no_temporal false", describe(Judge(e)))
	e.Failure.Since = longAgo
	assert.Equal(t, "unreachable no_connection false", describe(Judge(e)))
}

func TestAWatcherNeedsNoRightToWrite(t *testing.T) {
	t.Parallel()
	e := provenIdle()
	e.Watch, e.Snapshot.Writable, e.Catalog = true, false, &doctor.Report{Read: doctor.Full, Update: doctor.None}
	assert.Equal(t, queue.Idle, Judge(e).State)
	e.Neglect.Stalled = []StalledLane{{Lane: lanesOf("a")[0], Jobs: 1, Since: longAgo, Overdue: true}}
	assert.Equal(t, queue.NotTaken, Judge(e).Cause)
}

func TestHiddenJobsAreNeverHealthyWhateverElseIsFound(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		e := provenIdle()
		for range 4 {
			findings[random.IntN(len(findings))].change(&e)
		}
		e.Snapshot.Counts.Hidden = 1
		if verdict := Judge(e); e.Failure == nil {
			assert.Equal(t, queue.Blind, verdict.State)
		} else {
			assert.False(t, verdict.Healthy())
		}
	}
}

func TestARefusedOutcomeAndARefusedClaimAreBothNamed(t *testing.T) {
	t.Parallel()
	e, failure := provenIdle(), Failure{Cause: queue.StatementRefused, Since: recently}
	e.Work.WriteFailure, e.Work.Unwritten, e.Work.UnwrittenIDs = &failure, 1, []string{"3"}
	e.Snapshot.Refused = Refused{IDs: []string{"2"}, Failure: failure}
	assert.Regexp(t, `record 1 outcome \(id "3"\).*claim 1 due job \(id "2"\)`, Judge(e).Summary)
	e.Work.WritesAreAlone = true
	assert.Contains(t, Judge(e).Fix, "Correct those rows")
}
