package health

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/xslices"
)

// A run of failures counts once it is too long to be chance, given the share of a kind's
// attempts that usually fail. With a tenth failing, six in a row happen once in a million.
const (
	byChance = 1e-6
	// assumedShare is that of a kind with no history, and makes its streak five jobs long.
	assumedShare = 0.06
	// The usual share is a moving average over about shareWindow attempts. It begins
	// as if assumedWeight attempts had failed at the assumed share.
	assumedWeight, shareWindow = 10, 50
	// These bound the length at which a streak counts. One or two jobs may just be bad jobs.
	shortestStreak, longestStreak = 3, 50

	// These bound the memory.
	mostStreakJobs = 1000
	mostKinds      = 1000
	// A retry that is further off than this does not keep an incident open.
	longestRetry = time.Hour
)

// An Ending is how one attempt ended, if it succeeded or failed.
type Ending struct {
	Kind, JobID string
	Attempt     int
	// Number orders attempts by their start.
	Number int64
	// FirstRefused is the number of an earlier run that its handler turned away at no cost, if there was one.
	FirstRefused int64
	Took         time.Duration
	// Class says what kind of error it failed with, and nothing of its text. It is empty for a success.
	Class   string
	RetryIn time.Duration
}

// A Streak is a run of failed attempts with no success among them.
type Streak struct {
	Kinds []string // One, unless the streak is that of all kinds together.
	Class string   // The commonest.
	// Attempts counts retries too.
	Jobs, Attempts int
	// Since is when the streak became too long to be chance.
	First, Since, Last time.Time
	// Unfamiliar says that this worker has seen too few attempts to know how many usually fail.
	Unfamiliar bool
	// NextTry is when the last of its jobs should have been tried again, or Last if none will.
	NextTry time.Time
}

// Attempts are a kind's latest on one worker.
type Attempts struct {
	Succeeded time.Time
	Accepted  time.Time
	Longest   time.Duration // Of recent successes.
	NextTry   time.Time     // When the last job that failed or was turned away did, or is due again.
}

// Endings remembers how each kind's attempts have ended on one worker. The zero value is ready.
type Endings struct {
	kinds map[string]*record
	all   record // For many kinds that fail with few jobs each.
}

type record struct {
	share     float64 // Of attempts that usually fail.
	samples   int     // How many attempts that rests on.
	succeeded int64   // The number of the latest attempt to start and succeed.
	latest    Attempts
	streak    *streak
}

type streak struct {
	Streak
	jobs    map[string]bool // By id. It is true for a job whose first attempt is in the streak.
	fresh   int             // How many those are.
	classes map[string]int
	slowest time.Duration
}

// Note takes in an ending.
func (e *Endings) Note(ending Ending, now time.Time) {
	kind := e.of(ending.Kind)
	if ending.Class == "" {
		kind.latest.Succeeded = now
		kind.succeed(ending)
		e.all.succeed(ending)
	} else {
		e.PutOff(ending.Kind, ending.RetryIn, now)
		kind.fail(ending, now)
		e.all.fail(ending, now)
	}
}

// PutOff notes that a job has to be tried again after a delay.
func (e *Endings) PutOff(kind string, delay time.Duration, now time.Time) {
	latest := &e.of(kind).latest
	latest.NextTry = Later(latest.NextTry, now.Add(min(delay, longestRetry)))
}

// Accept notes that a running job's service has taken it.
func (e *Endings) Accept(kind string, now time.Time) { e.of(kind).latest.Accepted = now }

func (e *Endings) of(kind string) *record {
	if e.kinds[kind] == nil {
		if e.kinds == nil || len(e.kinds) >= mostKinds { // Producers choose kinds, so there can be any number.
			e.kinds = map[string]*record{}
		}
		e.kinds[kind] = &record{}
	}
	return e.kinds[kind]
}

func (r *record) learn(failed float64) {
	r.samples = min(r.samples+1, shareWindow)
	r.share = cmp.Or(r.share, assumedShare)
	r.share += (failed - r.share) / float64(assumedWeight+r.samples)
}

func (r *record) succeed(ending Ending) {
	r.succeeded = max(r.succeeded, ending.Number)
	r.latest.Longest = max(ending.Took, r.latest.Longest-r.latest.Longest/100)
	r.learn(0)
	if r.streak != nil && len(r.streak.jobs) < longestStreak { // A longer one was an outage, and says nothing of the usual.
		for range r.streak.jobs {
			r.learn(1)
		}
	}
	r.streak = nil
}

func (r *record) fail(ending Ending, now time.Time) {
	// An attempt that began before a success says nothing against the handler.
	if ending.Number < r.succeeded {
		r.learn(1)
		return
	}
	// Nor does a job that was failing already when others succeeded.
	isNew := ending.Attempt <= 1 && (ending.FirstRefused == 0 || ending.FirstRefused > r.succeeded)
	fresh := isNew || r.streak != nil && r.streak.jobs[ending.JobID]
	if !fresh && r.succeeded != 0 && (r.streak == nil || len(r.streak.jobs) < mostStreakJobs) {
		return
	}
	if r.streak == nil {
		r.streak = &streak{Streak: Streak{First: now}, jobs: map[string]bool{}, classes: map[string]int{}}
	}
	s := r.streak
	if len(s.jobs) < mostStreakJobs {
		s.jobs[ending.JobID] = fresh
		s.classes[ending.Class]++
	}
	s.Attempts++
	if isNew {
		s.fresh++
	}
	if len(s.Kinds) <= mostQuoted && !slices.Contains(s.Kinds, ending.Kind) {
		s.Kinds = append(s.Kinds, ending.Kind)
	}
	s.Last = now
	s.slowest = max(s.slowest, ending.Took)
	s.NextTry = Later(s.NextTry, now.Add(min(ending.RetryIn, longestRetry)))
	if s.Since.IsZero() && len(s.jobs) >= r.needed() {
		s.Since = now
	}
}

// needed is how many jobs make the streak count.
func (r *record) needed() int {
	if r.succeeded == 0 && r.streak.fresh >= shortestStreak { // Nothing has worked yet, as after a bad deploy.
		return shortestStreak
	}
	return beyondChance(cmp.Or(r.share, assumedShare))
}

// beyondChance is how many failures in a row are too many for a kind of which this share usually fails.
func beyondChance(share float64) int {
	needed := math.Ceil(math.Log(byChance) / math.Log(min(max(share, byChance), 0.99)))
	return min(max(int(needed), shortestStreak), longestStreak)
}

// Streaks returns those that count, the oldest first. Where failures are quick
// and successes slow, the attempts that are still running may be the successes.
func (e *Endings) Streaks(running []Run) (streaks []Streak) {
	add := func(r *record, runs []Run) {
		s := r.streak
		if s == nil || s.Since.IsZero() {
			return
		}
		undecided := xslices.Filter(runs, func(run Run) bool { return run.Took > 2*s.slowest+time.Second/2 })
		if len(s.jobs) < min(r.needed()+3*len(undecided), mostStreakJobs) {
			return
		}
		found := s.Streak
		found.Jobs, found.Kinds, found.Unfamiliar = len(s.jobs), slices.Clone(s.Kinds), r.samples < shareWindow
		classes := slices.Sorted(maps.Keys(s.classes))
		found.Class = slices.MaxFunc(classes, func(a, b string) int { return cmp.Compare(s.classes[a], s.classes[b]) })
		streaks = append(streaks, found)
	}
	for kind, r := range e.kinds {
		add(r, runsOf(kind, running))
	}
	slices.SortFunc(streaks, func(a, b Streak) int { return a.Since.Compare(b.Since) })
	if len(streaks) == 0 && e.all.streak != nil && len(e.all.streak.Kinds) > 1 {
		add(&e.all, running)
	}
	return streaks
}

// Attempts returns each kind's latest.
func (e *Endings) Attempts() map[string]Attempts {
	kinds := make(map[string]Attempts, len(e.kinds))
	for kind, r := range e.kinds {
		kinds[kind] = r.latest
	}
	return kinds
}
