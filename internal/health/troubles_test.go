package health

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/queue"
)

// A fleet is workers with default settings that share canaryq.troubles and a clock.
type fleet struct {
	now      time.Time
	rows     []Trouble
	live     []string
	incident queue.Verdict
	writes   int
}

type member struct {
	Evidence
	fleet    *fleet
	troubles Troubles
}

// start adds a worker that has a job due. Those that it replaces still seem live, as after SIGKILL.
func (f *fleet) start() *member {
	m := &member{Evidence: provenIdle(), fleet: f}
	m.Worker, m.StallAfter = "w"+strconv.Itoa(len(f.live)), 30*time.Second
	m.Work.Claiming, m.Work.Slots, m.Head = true, 1, []Waiting{{ID: "1", Kind: "k"}}
	m.ScheduleProblem = func(string) string { return "" }
	f.live = append(f.live, m.Worker)
	return m
}

func (m *member) check() queue.Verdict {
	f := m.fleet
	m.Now, m.Workers, m.Troubles, m.Incident = f.now, f.live, slices.Clone(f.rows), f.incident
	verdict, changes := m.troubles.Judge(m.Evidence)
	for _, t := range slices.Concat(changes.Delete, changes.Write) {
		f.rows = slices.DeleteFunc(f.rows, func(row Trouble) bool { return row.Cause == t.Cause && row.Worker == t.Worker })
		f.writes++
	}
	f.rows = append(f.rows, changes.Write...)
	return verdict
}

// run has the members check each second, and returns the first one's verdicts.
func (f *fleet) run(seconds int, members ...*member) (verdicts []queue.Verdict) {
	for range seconds {
		verdicts = append(verdicts, members[0].check())
		for _, other := range members[1:] {
			other.check()
		}
		f.now = f.now.Add(time.Second)
	}
	return verdicts
}

func (f *fleet) after(seconds int, members ...*member) queue.Verdict {
	return f.run(seconds, members...)[seconds-1]
}

func (m *member) succeed(kind string) {
	m.Work.Attempts = map[string]Attempts{kind: {Succeeded: m.fleet.now}}
}

func (m *member) fail(jobs int, first time.Time) {
	at := m.fleet.now
	m.Work.Streaks = []Streak{{Kinds: []string{"k"}, Jobs: jobs, Attempts: jobs, First: first, Since: first, Last: at, NextTry: at}}
	m.Work.Attempts = map[string]Attempts{"k": {NextTry: at}}
}

// sightingsOf has how a worker comes to see each trouble, as of its own first sighting.
var sightingsOf = map[queue.Cause]func(m *member, at time.Time){
	queue.HandlerDown:  func(m *member, at time.Time) { m.Work.HandlerDownSince = at },
	queue.HandlerHung:  func(m *member, at time.Time) { m.Work.HandlerHungSince = at },
	queue.AttemptsFail: func(m *member, at time.Time) { m.fail(3, at); m.Work.Streaks[0].Unfamiliar = len(m.fleet.live) > 1 },
	queue.SlotsStuck:   func(m *member, at time.Time) { m.line = line{since: at, movedAt: at, stuckSince: at} },
	queue.NoPoller:     func(m *member, at time.Time) { m.Work.Unpolled = Unpolled{TaskQueue: "tq", Since: at} },
	queue.ClaimsFail:   func(m *member, at time.Time) { m.Work.ClaimFailure = &Failure{Cause: queue.CheckFailed, Since: at} },
	queue.WritesLost:   func(m *member, at time.Time) { m.Work.WriteFailure = &Failure{Cause: queue.WritesLost, Since: at} },
	queue.RowsLocked:   func(m *member, at time.Time) { passOver(&m.Evidence, at, Locked); m.Work.ShortClaim = at },
	queue.Unclaimable:  func(m *member, at time.Time) { passOver(&m.Evidence, at, NoObstacle); m.Work.ShortClaim = at },

	queue.NoHandler:      func(m *member, at time.Time) { unhandled(&m.Evidence, at) },
	queue.TableLocked:    func(m *member, at time.Time) { m.Failure = &Failure{Cause: queue.TableLocked, Since: at} },
	queue.UnknownStatus:  func(m *member, at time.Time) { m.Odd = Sightings[OddRow]{{ID: "7"}: at} },
	queue.Orphaned:       func(m *member, at time.Time) { m.Odd = Sightings[OddRow]{{ID: "7", Orphan: true}: at} },
	queue.NotTaken:       func(m *member, at time.Time) { stand(&m.Evidence, at, laneOf(LaneKey{})) },
	queue.ScheduleMissed: func(m *member, at time.Time) { m.Overdue = Sightings[Overdue]{{Name: "s"}: at} },
	queue.Backlog:        func(m *member, at time.Time) { m.line.overrun = overrun{since: at, grace: m.StallAfter} },
	queue.NoArrivals:     func(m *member, at time.Time) { m.ExpectJobEvery, m.LastArrival.At = m.StallAfter, at },
	queue.NoTemporal:     func(m *member, at time.Time) { m.TemporalAwaySince = at },
}

func TestEachTroubleGoesOnFromItsAgeAndEndsOnlyOnProof(t *testing.T) {
	t.Parallel()
	for cause, see := range sightingsOf {
		f := &fleet{now: now}
		var verdicts []queue.Verdict
		for range 5 {
			m := f.start()
			if len(f.rows) > 0 && f.rows[0].ByWork {
				unknown := f.run(2, m)
				assert.Equal(t, "unverified unchecked true", describe(unknown[0]), cause)
				assert.Contains(t, unknown[1].Summary, cause)
			}
			see(m, f.now)
			verdicts = append(verdicts, f.run(20, m)...)
		}
		first := slices.IndexFunc(verdicts, queue.Verdict.Alarming)
		require.True(t, 0 <= first && first <= 31, "%s alarmed after %d s", cause, first)
		assert.False(t, slices.ContainsFunc(verdicts[first:], queue.Verdict.Healthy), cause)
		assert.Equal(t, cause, verdicts[99].Cause)
		assert.Equal(t, now, verdicts[99].Since, cause)

		mended := f.start()
		mended.succeed("k")
		mended.Head[0].ID = "2"
		assert.True(t, f.after(2, mended).Healthy(), cause)
		assert.Empty(t, f.rows, cause)
	}
}

func TestARowWithNoStartTimeIsStuckThroughRestarts(t *testing.T) {
	t.Parallel()
	f := &fleet{now: now}
	var verdict queue.Verdict
	for range 5 {
		m := f.start()
		for range 20 {
			m.Now = f.now
			m.FollowLanes([]RunningRow{{ID: "7", Limit: time.Minute}})
			verdict = f.after(1, m)
		}
	}
	assert.Equal(t, "stalled rows_stuck false", describe(verdict))
}

// handlerDownFor leaves the row of a worker that saw the handler down with jobs of kind k.
func handlerDownFor(seconds int) (*fleet, *member) {
	f := &fleet{now: now}
	m := f.start()
	m.Work.HandlerDownSince, m.Work.Attempts = now, map[string]Attempts{"k": {NextTry: second(seconds + 8)}}
	f.run(seconds, m)
	return f, m
}

func TestWhatProvesAnInheritedTroubleOver(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change func(*member)
		over   bool
	}{
		"a success":              {func(m *member) { m.succeed("k") }, true},
		"an accepted job":        {func(m *member) { m.Work.Attempts = map[string]Attempts{"k": {Accepted: m.fleet.now}} }, true},
		"one accepted before":    {func(m *member) { m.Work.Attempts = map[string]Attempts{"k": {Accepted: now}} }, false},
		"a pause":                {func(m *member) { m.Paused = true }, true},
		"nothing left to try":    {func(m *member) { m.Head, m.fleet.now = nil, second(99) }, true},
		"another kind's success": {func(m *member) { m.succeed("other") }, false},
		"jobs that were put off": {func(m *member) { m.Head = nil }, false},
		"a dead worker's leases": {func(m *member) { m.Head, m.Counts.Running, m.fleet.now = nil, 1, second(99) }, false},
		"a failure": {func(m *member) {
			m.Head, m.fleet.now, m.Work.Attempts = nil, second(99), map[string]Attempts{"k": {NextTry: second(120)}}
		}, false},
	} {
		f, _ := handlerDownFor(40)
		m := f.start()
		c.change(m)
		assert.Equal(t, c.over, f.after(3, m).Healthy(), name)
	}
}

func TestAnAcceptedJobDoesNotProveThatAttemptsSucceed(t *testing.T) {
	t.Parallel()
	f := &fleet{now: now}
	first := f.start()
	first.fail(3, now)
	f.run(40, first)
	m := f.start()
	m.Work.Attempts = map[string]Attempts{"k": {Accepted: f.now}}
	assert.False(t, f.after(3, m).Healthy())
}

func TestAnotherHandlersWorkflowDoesNotEndAnOutage(t *testing.T) {
	t.Parallel()
	f, first := handlerDownFor(40)
	first.Work.Slots, first.Work.Running = 2, []Run{{Kind: "workflow"}}
	f.run(5, first)
	m := f.start()
	m.Work.Attempts = map[string]Attempts{"workflow": {Accepted: f.now}}
	assert.False(t, f.after(3, m).Healthy())
}

func TestABlipBeforeALongGapRaisesNothing(t *testing.T) {
	t.Parallel()
	f, _ := handlerDownFor(3)
	f.now = f.now.Add(time.Hour)
	slow := f.start()
	verdicts := f.run(600, slow)
	assert.False(t, slices.ContainsFunc(verdicts, queue.Verdict.Alarming))
	assert.True(t, verdicts[35].Healthy(), "its jobs take long, which must not stop the pings")

	slow.Work.HandlerDownSince = f.now
	assert.False(t, f.after(5, slow).Alarming(), "nor does a second blip")
	assert.True(t, f.after(11, slow).Alarming())
}

func TestShortLossesOfTheConnectionDoNotAddUp(t *testing.T) {
	t.Parallel()
	f := &fleet{now: now}
	for range 3 {
		m := f.start()
		m.Work.WriteFailure = &Failure{Cause: queue.NoConnection, Since: f.now}
		assert.Equal(t, "unreachable no_connection true", describe(f.after(20, m)))
	}

	m := f.start()
	m.Work.WriteFailure = &Failure{Cause: queue.NoConnection, Since: f.now}
	assert.True(t, f.after(31, m).Alarming())
	assert.False(t, f.after(2, f.start()).Healthy(), "once it has alarmed, only proof ends it")
}

func TestAnAlarmThatNobodyCanProveOverBecomesAWarningThroughRestarts(t *testing.T) {
	t.Parallel()
	f, _ := handlerDownFor(40)
	assert.Equal(t, "unverified unchecked true", describe(f.after(20, f.start())))
	assert.Equal(t, "unverified unchecked false", describe(f.after(20, f.start())))
}

func TestAPeerLeavesATroubleToItsWorkerUntilThatGoes(t *testing.T) {
	t.Parallel()
	f, witness := handlerDownFor(40)
	peer := f.start()
	assert.True(t, f.after(4, peer, witness).Healthy())
	assert.Equal(t, queue.Unchecked, f.after(7, peer).Cause, "it was killed")
	assert.True(t, f.after(3, peer, witness).Healthy(), "it was only frozen")
	f.live = f.live[1:]
	assert.Equal(t, queue.Unchecked, f.after(1, peer).Cause, "it has left")
}

func TestAStoppingWorkerProvesNothing(t *testing.T) {
	t.Parallel()
	f := &fleet{now: now}
	m := f.start()
	sightingsOf[queue.SlotsStuck](m, now)
	f.run(40, m)
	m.Work.Claiming, m.line = false, line{}
	assert.Equal(t, queue.Unchecked, f.after(15, m).Cause)
	assert.Len(t, f.rows, 1)
}

func TestAnOpenIncidentIsInheritedOnce(t *testing.T) {
	t.Parallel()
	f := &fleet{now: now, incident: queue.Verdict{State: queue.Stalled, Cause: queue.HandlerDown, Since: longAgo}}
	m, peer := f.start(), f.start()
	assert.Equal(t, "unverified unchecked true", describe(f.after(120, m, peer)))
	m.Work.HandlerDownSince = f.now
	assert.Equal(t, longAgo, f.after(1, m, peer).Since)
	m.Work.HandlerDownSince = time.Time{}
	m.succeed("k")
	assert.True(t, f.after(3, peer, m).Healthy(), "the incident stays open a little longer")
	assert.True(t, f.after(1, m).Healthy())
}

func TestAHealthyQueueWritesNothing(t *testing.T) {
	t.Parallel()
	f := &fleet{now: now}
	m := f.start()
	for range 50 {
		sightingsOf[queue.NotTaken](m, f.now)
		sightingsOf[queue.ScheduleMissed](m, f.now)
		assert.False(t, slices.ContainsFunc(f.run(3, m), func(v queue.Verdict) bool { return !v.Healthy() }))
	}
	assert.Zero(t, f.writes)
}

func TestAWorkerThatDrawsOnlyBadJobsHearsOfItsPeersSuccesses(t *testing.T) {
	t.Parallel()
	f := &fleet{now: now}
	unlucky, lucky := f.start(), f.start()
	unlucky.StallAfter = 5 * time.Second
	for jobs := 3; jobs < failuresAmongSuccesses; jobs++ {
		unlucky.fail(jobs, now)
		for range 4 {
			lucky.succeed("k")
			require.True(t, f.after(1, unlucky, lucky).Healthy(), "after %d jobs", jobs)
		}
	}
	unlucky.fail(failuresAmongSuccesses, now)
	assert.Equal(t, queue.Failing, f.after(1, unlucky, lucky).State, "that is no longer chance")
	lucky.succeed("k")
	assert.True(t, f.after(6, unlucky, lucky).Healthy(), "it gets no more of them")
	assert.True(t, f.after(30, unlucky).Healthy(), "the success outlives its worker")
	unlucky.Paused = true
	f.run(2, unlucky)
	unlucky.Paused = false
	assert.True(t, f.after(1, unlucky).Healthy(), "and a pause")
}

func TestTimeInWhichAWorkerMayNotClaimProvesNothing(t *testing.T) {
	t.Parallel()
	f, _ := handlerDownFor(3)
	m := f.start()
	m.Work.Claiming = false
	verdicts := f.run(40, m)
	m.Work.Claiming = true
	verdicts = append(verdicts, f.run(25, m)...)
	assert.False(t, slices.ContainsFunc(verdicts, queue.Verdict.Healthy))
	assert.False(t, slices.ContainsFunc(verdicts, queue.Verdict.Alarming))
}
