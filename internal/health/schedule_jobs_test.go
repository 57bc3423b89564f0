package health

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/queue"
)

// warningsOf ends one job after another, x by dying and . by succeeding, and marks with ! each time at which there is a warning.
func warningsOf(endings string, every time.Duration) (warnings string) {
	e := Evidence{Now: second(0), Thresholds: Thresholds{StallAfter: 30 * time.Second}}
	var schedule ScheduleJobs
	fates := map[string]Fate{}
	for i, ending := range endings {
		id := strconv.Itoa(i)
		fates[id] = map[rune]Fate{'x': Died, '.': Succeeded}[ending]
		schedule.IDs = append(schedule.IDs, id)
		schedule = schedule.After(fates, e.Now)
		e.Now = e.Now.Add(every - time.Second)
		schedule = schedule.After(fates, e.Now)
		e.Schedules = []ScheduleJobs{schedule}
		warnings += map[bool]string{true: "!", false: " "}[checkScheduleJobs(e).State != ""]
		e.Now = e.Now.Add(time.Second)
	}
	return warnings
}

func TestAScheduleThatDiesByTurnsDoesNotFlap(t *testing.T) {
	t.Parallel()
	assert.Equal(t, " ! ! !! ", warningsOf(".x.x.xx.", 24*time.Hour), "a success ends it at once")
	assert.Equal(t, "!!!  ", warningsOf("xxx..", time.Minute))
	assert.Equal(t, "! !!!!!!!  ", warningsOf("x.x.x......", time.Minute), "after a relapse it is one incident")
	assert.Equal(t, "! !!!!!  ", warningsOf("x.x......", time.Minute), "which ends five minutes after the last death")
	assert.Equal(t, "        ", warningsOf(".x......", 10*time.Second), "the next job succeeds within the grace")
}

func TestAnOlderJobThatEndsLateIsNoNewsOfASchedule(t *testing.T) {
	t.Parallel()
	schedule := ScheduleJobs{IDs: []string{"1", "2"}}
	assert.Nil(t, schedule.After(map[string]Fate{"1": Died, "2": Succeeded}, second(0)).After(nil, second(600)).Death)
	failed := schedule.After(map[string]Fate{"1": Unfinished, "2": Died}, second(0))
	assert.False(t, failed.After(map[string]Fate{"1": Succeeded, "2": Died}, second(1)).Death.Mended)
}

func TestASecondSchedulesDeathIsNewsAndOtherTroubleComesFirst(t *testing.T) {
	t.Parallel()
	died := func(name string, at int) ScheduleJobs {
		return ScheduleJobs{Name: name, Death: &Death{JobID: "7", At: second(at), Since: second(at)}}
	}
	e := Evidence{Now: second(100), Snapshot: Snapshot{Writable: true}, History: History{Schedules: []ScheduleJobs{died("backup", 0)}}}
	first := judgeOnce(e)
	e.Schedules = slices.Concat(e.Schedules, []ScheduleJobs{died("digest", 50)})
	both := judgeOnce(e)
	assert.False(t, both.SameNews(first))
	assert.Regexp(t, `"digest".*"backup"`, both.Summary)

	e.MaxWait, e.Hold = time.Second, Hold{For: time.Minute}
	assert.Equal(t, queue.LimitStuck, judgeOnce(e).Cause)
}
