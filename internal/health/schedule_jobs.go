package health

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/queue"
)

// relapseTime is how long a schedule whose jobs die and succeed by turns must go without a death, so that it is one incident.
const relapseTime = 5 * time.Minute

// A Fate is what has become of a job.
type Fate string

// The fates.
const (
	Unfinished Fate = "unfinished"
	Succeeded  Fate = "succeeded"
	Died       Fate = "died"
	Withdrawn  Fate = "withdrawn" // It was cancelled or removed, which says nothing of its handler.
)

// ScheduleJobs is how a schedule's jobs fare. It goes by their ids, as other producers may use their kind.
type ScheduleJobs struct {
	Name string
	// IDs are the jobs whose ends may still be news, the oldest first. The last to die is one, since it may be retried.
	IDs   []string
	Death *Death
}

// A Death is the latest among a schedule's jobs. PostgreSQL keeps it, so its JSON is a stored format.
type Death struct {
	JobID string    `json:"job_id"`
	At    time.Time `json:"at"`
	Since time.Time `json:"since"` // Of the first in this spell of trouble.
	// Mended says that a job has succeeded since, and Relapsed that one had shortly before too.
	Mended   bool `json:"mended,omitempty"`
	Relapsed bool `json:"relapsed,omitempty"`
}

// After takes in the fates of the jobs. One that has ended makes those before it old news.
func (s ScheduleJobs) After(fates map[string]Fate, now time.Time) ScheduleJobs {
	next := ScheduleJobs{Name: s.Name, IDs: []string{}, Death: s.Death}
	for _, id := range s.IDs {
		switch fates[id] {
		case Unfinished:
			next.IDs = append(next.IDs, id)
		case Died:
			next.IDs = []string{id}
			next.Death = next.Death.followedBy(id, now)
		case Succeeded:
			next.IDs = []string{}
			next.Death = next.Death.mended()
		case Withdrawn:
		}
	}
	if next.Death != nil && next.Death.Mended && now.Sub(next.Death.At) >= relapseTime {
		next.Death = nil
	}
	return next
}

func (d *Death) followedBy(id string, now time.Time) *Death {
	switch {
	case d == nil:
		return &Death{JobID: id, At: now, Since: now}
	case d.JobID == id && !d.Mended:
		return d
	default:
		return &Death{JobID: id, At: now, Since: d.Since, Relapsed: d.Mended || d.Relapsed && now.Sub(d.At) < relapseTime}
	}
}

func (d *Death) mended() *Death {
	if d == nil {
		return nil
	}
	mended := *d
	mended.Mended = true
	return &mended
}

// checkScheduleJobs is about the schedule whose trouble is the newest, so that each further one is news.
func checkScheduleJobs(e Evidence) queue.Verdict {
	failed := xslices.Filter(e.Schedules, func(s ScheduleJobs) bool {
		return s.Death != nil && (!s.Death.Mended || s.Death.Relapsed) && !e.inGrace(s.Death.Since)
	})
	if len(failed) == 0 || e.Stopped {
		return queue.Verdict{}
	}
	slices.SortFunc(failed, func(a, b ScheduleJobs) int {
		return cmp.Or(b.Death.Since.Compare(a.Death.Since), cmp.Compare(a.Name, b.Name))
	})
	name, death := failed[0].Name, failed[0].Death
	outlook := "none of its jobs has succeeded since"
	if death.Mended {
		outlook = "its jobs have lately died and succeeded by turns"
	}
	summary := fmt.Sprintf("Job %.60q of schedule %.100q in %s is dead, and %s.", death.JobID, name, e.Table, outlook)
	if len(failed) > 1 {
		summary += " Jobs of " + quoteSome(xslices.Map(failed[1:], func(s ScheduleJobs) string { return s.Name })) + " have died too."
	}
	return queue.Verdict{
		State: queue.Late, Cause: queue.ScheduleFailed, About: name, Since: death.Since, Summary: summary,
		Fix: "`canaryq jobs show " + text.Shell(death.JobID) + "` has its errors. Correct their cause, and run `canaryq jobs retry " +
			text.Shell(death.JobID) + "`. The warning ends when that job or a later one of the schedule succeeds, or the schedule is removed.",
	}
}
