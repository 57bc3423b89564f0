package health

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/queue"
)

// A story feeds the memories a second at a time, as a worker with default settings would.
type story struct {
	Evidence
	endings Endings
	started int64
}

func newStory() *story {
	s := &story{Evidence: provenIdle()}
	s.StallAfter, s.MaxWait, s.MaxPause = 30*time.Second, 15*time.Minute, 24*time.Hour
	s.Work.Claiming, s.Work.Slots = true, 2
	return s
}

// end ends a job's first attempt, with a failure unless class is empty.
func (s *story) end(kind, class string) {
	s.started++
	s.Work.Ended++
	s.endings.Note(Ending{Kind: kind, JobID: strconv.FormatInt(s.started, 10), Attempt: 1, Number: s.started, Class: class}, s.Now)
}

// wait puts n jobs in line, from this id on.
func (s *story) wait(first, n int, oldest time.Time) {
	s.Head, s.Counts.Due, s.OldestDue = nil, n, oldest
	for i := range min(n, 3) {
		s.Head = append(s.Head, Waiting{ID: strconv.Itoa(first + i), Kind: "k"})
	}
}

func (s *story) pass(d time.Duration) queue.Verdict {
	s.Now = s.Now.Add(d)
	for i := range s.Work.Running {
		s.Work.Running[i].Took += d
	}
	s.Work.Streaks = s.endings.Streaks(s.Work.Running)
	s.FollowLine()
	return judgeOnce(s.Evidence)
}

func TestRandomFailuresAreNoStreakHoweverFarApartJobsCome(t *testing.T) {
	t.Parallel()
	for _, share := range []float64{0.1, 0.3, 0.5} {
		s, random := newStory(), rand.New(rand.NewPCG(7, 0))
		for i := range 5000 {
			class := ""
			if random.Float64() < share {
				class = "HTTP 400"
			}
			s.end("k", class)
			if i >= 20 { // Before that there is no history to go by.
				require.Equal(t, queue.Idle, s.pass(time.Minute).State, "job %d, with %v failing", i, share)
			}
		}
		for range longestStreak {
			s.end("k", "HTTP 400")
		}
		assert.Equal(t, queue.Failing, s.pass(time.Minute).State)
	}
}

func TestFailingEndsWithASuccessOrWithTime(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*story){
		"a success":      func(s *story) { s.end("k", "") },
		"no further job": func(s *story) { s.pass(15 * time.Minute) },
	} {
		s := newStory()
		for range shortestStreak {
			s.end("k", "HTTP 401")
			s.end("other", "")
		}
		assert.Equal(t, queue.Idle, s.pass(29*time.Second).State)
		assert.Contains(t, s.pass(time.Second).Summary, `"k" in public.t fail with HTTP 401`)
		end(s)
		assert.Equal(t, queue.Idle, s.pass(time.Second).State, name)
	}
}

func TestFailuresThatSayNothingOfTheHandlerAreNoStreak(t *testing.T) {
	t.Parallel()
	var endings Endings
	endings.Note(Ending{Kind: "k", JobID: "good", Attempt: 1, Number: 100}, now)
	for i := range int64(60) {
		id := strconv.FormatInt(i, 10)
		endings.Note(Ending{Kind: "k", JobID: id, Attempt: 1, Number: i, Class: "a timeout"}, now)
		endings.Note(Ending{Kind: "k", JobID: id, Attempt: 2, Number: 200 + i, Class: "a timeout"}, now)
	}
	assert.Empty(t, endings.Streaks(nil), "they began before the success, and then were retries")

	s := newStory()
	for range 6 {
		s.end("k", "HTTP 400")
	}
	s.Work.Running = []Run{{Kind: "k"}, {Kind: "k"}}
	assert.Equal(t, queue.Idle, s.pass(time.Minute).State, "the slow ones may yet succeed")
}

func TestManyKindsThatFailOnceEachAreFailing(t *testing.T) {
	t.Parallel()
	s := newStory()
	for i := range 5 {
		s.end("kind"+strconv.Itoa(i), "HTTP 401")
	}
	assert.Equal(t, queue.Failing, s.pass(time.Minute).State)
}

func TestALineThatStandsHasAReasonOrIsAnIncident(t *testing.T) {
	t.Parallel()
	full := func(s *story) { s.Work.Running = []Run{{Kind: "k"}, {Kind: "k"}} }
	for name, c := range map[string]struct {
		change func(*story)
		want   queue.Cause
	}{
		"no reason":         {func(*story) {}, queue.ClaimsFail},
		"full slots":        {full, queue.SlotsStuck},
		"full memory":       {func(s *story) { s.Work.Running, s.Work.Holds.MemoryFull = []Run{{Kind: "k"}}, true }, queue.SlotsStuck},
		"slow jobs":         {func(s *story) { full(s); s.Work.Attempts = map[string]Attempts{"k": {Longest: time.Minute}} }, ""},
		"a rest":            {func(s *story) { s.Work.Holds.Rests = []Rest{{}} }, ""},
		"a stopping worker": {func(s *story) { s.Work.Claiming = false }, ""},
		"a pause":           {func(s *story) { s.Paused = true }, ""},
		"no poller":         {func(s *story) { full(s); s.Work.Unpolled = Unpolled{TaskQueue: "tq", Since: now} }, queue.NoPoller},
		"slow claims":       {func(s *story) { s.Work.ClaimFailure = &Failure{Cause: queue.CheckFailed, Since: now} }, queue.ClaimsFail},
	} {
		s := newStory()
		s.wait(1, 3, now)
		c.change(s)
		assert.False(t, s.pass(time.Second).Alarming(), name)
		assert.Equal(t, c.want, s.pass(time.Minute).Cause, name)
	}
}

func TestAKindIsStuckInItsOwnSlotsWhileOthersFlow(t *testing.T) {
	t.Parallel()
	s := newStory()
	s.Work.Running, s.Work.Holds.FullKinds = []Run{{Kind: "report"}}, []string{"report"}
	var verdict queue.Verdict
	for i := range 40 {
		s.wait(10*i, 2, s.Now)
		s.Head = append(s.Head, Waiting{ID: "r", Kind: "report"})
		verdict = s.pass(time.Second)
	}
	assert.Contains(t, verdict.Summary, `it runs 1 job of kind "report"`)
}

func TestStuckSlotsStayOneIncidentThroughTheirTimeouts(t *testing.T) {
	t.Parallel()
	s := newStory()
	s.wait(1, 9, now)
	s.Work.Running = []Run{{Kind: "k"}, {Kind: "k"}}
	s.pass(time.Second)
	s.pass(time.Minute)
	s.wait(3, 7, now)
	s.Work.Running, s.Work.LastTimedOut = []Run{{Kind: "k"}, {Kind: "k"}}, true
	assert.Equal(t, queue.SlotsStuck, s.pass(time.Second).Cause)
	s.Work.LastTimedOut = false
	assert.Equal(t, queue.Working, s.pass(time.Second).State)
}

// flow runs a line that starts with a backlog of this age. It returns the first verdict that is not healthy, and when that came.
func (s *story) flow(backlog int, age time.Duration, arriving, finishing int) (queue.Verdict, time.Duration) {
	for second := range 3600 {
		taken := second * finishing
		oldest := now.Add(-age)
		if taken >= backlog && arriving > 0 {
			oldest = now.Add(time.Duration((taken-backlog)/arriving) * time.Second)
		}
		s.wait(taken, max(backlog+second*arriving-taken, 0), oldest)
		s.Work.Ended = taken
		if verdict := s.pass(time.Second); !verdict.Healthy() {
			return verdict, s.Now.Sub(now)
		}
	}
	return queue.Verdict{}, 0
}

func TestLatenessIsTimeSpentInLine(t *testing.T) {
	t.Parallel()
	verdict, after := newStory().flow(0, 0, 4, 2)
	assert.Contains(t, verdict.Summary, "arrive at 4.0 jobs a second and finish at 2.0 jobs a second, so the line does not shrink")
	assert.InDelta(t, 30.5, after.Minutes(), 0.2, "by then the front has waited for 15 minutes and the grace period")

	verdict, _ = newStory().flow(8000, 24*time.Hour, 0, 10)
	assert.Empty(t, verdict.State, "a backdated backlog that drains in 13 minutes")

	verdict, after = newStory().flow(9000, time.Hour, 1, 3)
	assert.Contains(t, verdict.Summary, "will drain in about 1h15m")
	assert.Less(t, after, time.Minute, "a worker that has just started need not watch for 15 minutes")

	throttled := newStory()
	throttled.Work.Holds.Rests = []Rest{{}}
	verdict, _ = throttled.flow(9000, 0, 0, 1)
	assert.Empty(t, verdict.State, "the handler sets the pace")
	throttled = newStory()
	throttled.Work.Holds.Rests = []Rest{{Until: now.Add(time.Hour)}}
	verdict, _ = throttled.flow(10, 0, 0, 0)
	assert.Contains(t, verdict.Summary, "asked for a rest")
}

func TestAScheduleThatIsCatchingUpIsNotMissed(t *testing.T) {
	t.Parallel()
	s := newStory()
	s.ScheduleProblem = func(name string) string { return name + " is refused" }
	var verdict queue.Verdict
	for d := time.Duration(0); d < 40*time.Second; d += time.Second {
		s.Overdue = s.Overdue.Next([]Overdue{{"behind", longAgo.Add(60 * d)}, {"stuck", longAgo}}, s.Now)
		verdict = s.pass(time.Second)
	}
	assert.Regexp(t, `^Schedule "stuck" was due .* stuck is refused`, verdict.Summary)
}

func TestATableWithNoTimesIsQuietWhenNothingInItChanges(t *testing.T) {
	t.Parallel()
	var e Evidence
	lastAfter := func(arrivals Arrivals, ended int, at time.Time) time.Time {
		e.Now, e.Work.Ended = at, ended
		e.FollowArrivals(arrivals)
		return e.LastArrival.At
	}
	lastAfter(Arrivals{Mark: "1"}, 0, longAgo)
	assert.Equal(t, longAgo, lastAfter(Arrivals{Mark: "1"}, 1, recently), "a backlog that drains is no arrival")
	assert.Equal(t, recently, lastAfter(Arrivals{Mark: "1", Partial: true}, 2, recently))
	assert.Equal(t, recently, lastAfter(Arrivals{Mark: "1", Partial: true}, 2, now))
	assert.Equal(t, now, lastAfter(Arrivals{Mark: "2"}, 2, now))
	e.Peers = []queue.Pace{{PerSecond: 1}}
	assert.Equal(t, second(1), lastAfter(Arrivals{Mark: "2", Partial: true}, 2, second(1)), "another worker gets the jobs")
}

// Whatever else is going on, a line that has stood for an hour is never called healthy, unless an order holds it.
func TestALineThatStandsIsNeverHealthyWithoutAnOrder(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(3, 4))
	for round := range 2000 {
		s, maybe := newStory(), func() bool { return random.IntN(3) == 0 }
		s.wait(1, 1+random.IntN(500), []time.Time{now, longAgo, {}}[random.IntN(3)])
		s.Paused, s.Work.LastTimedOut = maybe(), maybe()
		s.Work.Running = make([]Run, random.IntN(3))
		s.Work.Holds = Holds{MemoryFull: maybe(), Rests: make([]Rest, random.IntN(2))}
		s.Work.Attempts = map[string]Attempts{"": {Longest: time.Duration(random.IntN(3)) * time.Hour}}
		var verdict queue.Verdict
		for range 6 {
			if maybe() {
				s.Work.LastClaim = s.Now.Add(10 * time.Minute)
			}
			verdict = s.pass(10 * time.Minute)
		}
		require.Equal(t, s.Paused, verdict.Healthy(), "round %d: %+v", round, s.Work)
	}
}

func TestAWorkerThatHasJustStartedGoesByTheKindsHistory(t *testing.T) {
	t.Parallel()
	for afterDeath, needed := range map[int]int{0: 3, 1: 3, 150: 12} {
		s := newStory()
		s.Successes = []Success{{Kind: "k", Done: 500, AfterDeath: afterDeath}}
		for job := 1; job <= needed; job++ {
			s.end("k", "HTTP 400")
			assert.Equal(t, job < needed, s.pass(time.Minute).Healthy(), "job %d, after %d deaths", job, afterDeath)
		}
	}
}

func TestAKindWithNoHistoryIsGivenItsNextFewJobs(t *testing.T) {
	t.Parallel()
	for _, jobs := range []int{3, 5, 6} {
		s := newStory()
		for job := 1; job <= jobs; job++ {
			s.end("k", "HTTP 400")
			assert.Equal(t, job < 6, s.pass(time.Minute).Healthy(), "job %d", job)
		}
		assert.Equal(t, queue.Failing, s.pass(3*time.Minute).State, "no job has come after %d", jobs)
	}
}

func TestAJobThatWasTurnedAwayBeforeOthersSucceededIsNotNew(t *testing.T) {
	t.Parallel()
	for firstRefused, streaks := range map[int64]int{1: 0, 101: 1} {
		var endings Endings
		endings.Note(Ending{Kind: "k", JobID: "good", Attempt: 1, Number: 100}, now)
		for i := range int64(30) {
			endings.Note(Ending{Kind: "k", JobID: strconv.FormatInt(i, 10), Attempt: 1, Number: 200 + i, FirstRefused: firstRefused + i, Class: "HTTP 502"}, now)
		}
		assert.Len(t, endings.Streaks(nil), streaks)
	}
}

func TestJobsThatExpireBehindStuckSlotsAreNoProgress(t *testing.T) {
	t.Parallel()
	s := newStory()
	s.Work.Running = []Run{{Kind: "k"}, {Kind: "k"}}
	s.Workers, s.Peers = []string{"a", "b"}, []queue.Pace{{Slots: 1, Busy: 1}}
	var verdict queue.Verdict
	for i := range 40 {
		s.wait(i, 3, s.Now)
		verdict = s.pass(time.Second)
	}
	assert.Equal(t, queue.SlotsStuck, verdict.Cause)
	s.Peers[0].PerSecond = 1
	assert.Equal(t, queue.Working, s.pass(time.Second).State, "another worker turns out to have taken one")
}

func TestAdoptedRowsWhoseClaimsTimeOutAreClaimsThatFail(t *testing.T) {
	t.Parallel()
	for _, ids := range [][]string{nil, {"1", "2"}} {
		s := newStory()
		s.Refused = Refused{IDs: ids, Failure: Failure{Cause: queue.CheckFailed, Since: now}}
		verdict := s.pass(time.Minute)
		assert.Equal(t, queue.ClaimsFail, verdict.Cause)
		assert.Contains(t, verdict.Fix, "slow trigger")
		assert.NotContains(t, verdict.Summary, "not held up")
	}
}

func TestANullStatusGetsTheFlagThatMatchesIt(t *testing.T) {
	t.Parallel()
	for status, flag := range map[string]string{"NULL": "with --null-is-ready", "PENDING": "with the status added to --ready"} {
		s := newStory()
		s.Odd = Sightings[OddRow]{{Status: status}: now}
		assert.Contains(t, s.pass(time.Minute).Fix, "`canaryq adopt --apply` "+flag)
	}
}
