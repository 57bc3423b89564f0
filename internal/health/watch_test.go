package health

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/queue"
)

// lanesOf reads a line of jobs, one character each. Digits are in lane "digits", and letters in lane "letters".
func lanesOf(line string) []Lane {
	var lanes []Lane
	for name, members := range map[string]string{"digits": "0123456789", "letters": "abcdefghij"} {
		lane := Lane{LaneKey: LaneKey{Name: name}}
		for place, id := range line {
			if strings.ContainsRune(members, id) {
				lane.Head, lane.Places = append(lane.Head, Waiting{ID: string(id)}), append(lane.Places, place)
			}
		}
		if len(lane.Head) > 0 {
			lanes = append(lanes, lane)
		}
	}
	return lanes
}

func laneOf(key LaneKey) Lane { return Lane{LaneKey: key, Head: []Waiting{{}}, Places: []int{0}} }

// stand has these lanes wait since then.
func stand(e *Evidence, since time.Time, lanes ...Lane) {
	first := Evidence{Now: since, Snapshot: Snapshot{Watched: Watched{Lanes: lanes}}}
	first.FollowLanes(nil)
	e.watching = first.watching
}

// stalledAfter takes a snapshot each second, and names the lanes that are stalled at the last.
func stalledAfter(oneLine bool, lines ...string) []string {
	e := Evidence{Thresholds: Thresholds{StallAfter: grace}}
	for i, line := range lines {
		e.Now, e.Watched = second(i), Watched{Lanes: lanesOf(line), OneLine: oneLine}
		e.FollowLanes(nil)
	}
	found := checkLanes(e)
	if found.InGrace {
		return nil
	}
	return regexp.MustCompile("digits|letters").FindAllString(found.Summary, -1)
}

func TestEachLaneIsJudgedByItself(t *testing.T) {
	t.Parallel()
	assert.Empty(t, stalledAfter(false, "abcde", "abcde", "bcde", "cde", "de"))
	assert.Empty(t, stalledAfter(false, "a", "a", "a"), "it is still in its grace period")
	assert.Equal(t, []string{"letters"}, stalledAfter(false, "a", "ab", "ab", "abc", "abc"))
	assert.Equal(t, []string{"letters"}, stalledAfter(false, "a", "ab", "ac", "ad", "ae"), "newer jobs overtake it")
	assert.Equal(t, []string{"digits"}, stalledAfter(false, "abcde1", "abcde1", "bcde1", "cde1", "de1"))
	assert.Equal(t, []string{"digits", "letters"}, stalledAfter(false, "1", "1a", "1a", "1a", "1a", "1a"), "the longest stalled first")
}

func TestInOneLineALaneIsStalledOnlyOnceItIsOvertaken(t *testing.T) {
	t.Parallel()
	assert.Empty(t, stalledAfter(true, "abcde1", "abcde1", "bcde1", "cde1", "de1"))
	assert.Equal(t, []string{"digits"}, stalledAfter(true, "1abcde", "1abcde", "1bcde", "1cde", "1de"))
}

func TestALongLaneMayMoveBehindItsHead(t *testing.T) {
	t.Parallel()
	stalls := func(change func(i int, lane *Lane, running *RunningRow)) bool {
		e := Evidence{Thresholds: Thresholds{StallAfter: grace}}
		for i := range 6 {
			// The row is past its limit, so that it is no reason to wait.
			lane, running := lanesOf("abc")[0], RunningRow{Lane: "letters", Started: second(0), Age: time.Hour}
			lane.Long, lane.Due = true, 500
			change(i, &lane, &running)
			e.Now, e.Watched.Lanes = second(i), []Lane{lane}
			e.FollowLanes([]RunningRow{running})
		}
		return !checkLanes(e).InGrace
	}
	assert.True(t, stalls(func(i int, lane *Lane, _ *RunningRow) { lane.Due += i }))
	assert.False(t, stalls(func(i int, lane *Lane, _ *RunningRow) { lane.Due -= i }), "it shrinks")
	assert.False(t, stalls(func(i int, _ *Lane, running *RunningRow) { running.Started = second(i) }), "its jobs start")
	assert.True(t, stalls(func(i int, _ *Lane, running *RunningRow) { running.Lane, running.Started = "digits", second(i) }), "another's do")
	assert.False(t, stalls(func(_ int, lane *Lane, _ *RunningRow) { lane.Grace = time.Minute }), "it has a longer grace")
}

func TestARowWithNoStartTimeIsStuckFromWhenItWasFirstSeen(t *testing.T) {
	t.Parallel()
	var e Evidence
	running := []RunningRow{{ID: "7", Limit: time.Minute}}
	stuckAt := func(s int, running []RunningRow) []RunningRow {
		e.Now = second(s)
		e.FollowLanes(running)
		return e.watching.suspects
	}
	assert.Zero(t, stuckAt(0, running)[0].Age)
	assert.Equal(t, 61*time.Second, stuckAt(61, running)[0].Age)
	assert.Empty(t, stuckAt(62, nil))
	assert.Zero(t, stuckAt(63, running)[0].Age, "it runs anew")
}

func TestStalledLanesAndStuckRowsAreReportedTogether(t *testing.T) {
	t.Parallel()
	e := Evidence{Now: second(10), Thresholds: Thresholds{StallAfter: grace}, Watch: true}
	long := laneOf(LaneKey{Name: "mail"})
	long.Long = true
	for i := range HeadLength - 1 {
		long.Head = append(long.Head, Waiting{ID: strconv.Itoa(i)})
	}
	stand(&e, second(0), long, laneOf(LaneKey{Scheduled: true}))
	e.watching.suspects = []RunningRow{{ID: "7", Age: time.Minute}}
	verdict := checkLanes(e)
	assert.Equal(t, queue.NotTaken, verdict.Cause)
	for _, want := range []string{"at least 101 due jobs", `in lane "mail"`, "scheduler", `stuck as running: "7"`} {
		assert.Contains(t, verdict.Summary, want)
	}
	e.Paused = true
	assert.Empty(t, checkLanes(e).State)
}

func TestStalledJobsWithNoLaneAreNamedBesideTheOthers(t *testing.T) {
	t.Parallel()
	e := Evidence{Now: second(10), Thresholds: Thresholds{StallAfter: grace}, Watch: true}
	stand(&e, second(0), laneOf(LaneKey{Name: "mail"}), laneOf(LaneKey{}))
	assert.Contains(t, checkLanes(e).Summary, `in lane "mail", and among those with no lane.`)
}

// busyLanes has the lanes of a line stand, and returns the verdict at each second.
func busyLanes(oneLine bool, line string, running ...[]RunningRow) (verdicts []string) {
	e := Evidence{Thresholds: Thresholds{StallAfter: grace, MaxWait: 6 * time.Second}, Watch: true}
	for i, rows := range running {
		e.Now, e.Watched = second(i), Watched{Lanes: lanesOf(line), OneLine: oneLine}
		e.FollowLanes(rows)
		cause := "-"
		for _, found := range []finding{checkBusyLanes(e), checkLanes(e)} {
			if found.State != "" && !found.InGrace {
				cause = string(found.Cause)
			}
		}
		verdicts = append(verdicts, cause)
	}
	return slices.Compact(verdicts)
}

// runs has a job run in a lane for some seconds.
func runs(lane string, seconds int, limit time.Duration) (polls [][]RunningRow) {
	for i := range seconds {
		polls = append(polls, []RunningRow{{ID: "x", Lane: lane, Started: second(0), Age: time.Duration(i) * time.Second, Limit: limit}})
	}
	return polls
}

func TestARunningJobIsAReasonForItsLaneToWait(t *testing.T) {
	t.Parallel()
	idle := func(seconds int) [][]RunningRow { return make([][]RunningRow, seconds) }
	assert.Equal(t, []string{"-"}, busyLanes(false, "a", runs("letters", 6, time.Hour)...))
	assert.Equal(t, []string{"-", "not_taken"}, busyLanes(false, "a", runs("digits", 6, time.Hour)...), "not for another lane")
	assert.Equal(t, []string{"-", "not_taken"}, busyLanes(false, "a", runs("letters", 7, time.Second)...), "not past its limit")
	assert.Equal(t, []string{"-", "backlog"}, busyLanes(false, "a", runs("letters", 9, time.Hour)...), "a long wait is a warning")

	assert.Equal(t, []string{"-"}, busyLanes(false, "a", slices.Concat(runs("letters", 4, time.Hour), idle(2))...), "the grace begins anew")
	assert.Equal(t, []string{"-", "backlog", "not_taken"}, busyLanes(false, "a", slices.Concat(runs("letters", 9, time.Hour), idle(5))...))
}

func TestInOneLineAJobOfAnyLaneIsAReasonToWaitUnlessItHasOvertaken(t *testing.T) {
	t.Parallel()
	assert.Equal(t, []string{"-"}, busyLanes(true, "a", runs("digits", 6, time.Hour)...))
	alwaysNew := slices.Repeat(runs("digits", 1, time.Hour), 9)
	assert.Contains(t, busyLanes(true, "a", alwaysNew...), "not_taken")
}
