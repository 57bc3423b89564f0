// Package breaker keeps a backlog from being spent on a handler that takes no jobs.
package breaker

import (
	"cmp"
	"math"
	"time"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/health"
)

const (
	// So many different jobs in a row must be refused for an unclear sign to trip it.
	jobsToTrip = 5
	// They may still be bad jobs, so up to this many more are looked at between two probes.
	jobsToSearch = 200

	// FirstProbe and SlowestProbe bound the wait after a refusal, unless the handler names one.
	FirstProbe, SlowestProbe = 500 * time.Millisecond, 8 * time.Second
	// longestRest keeps one wild Retry-After from stopping a whole handler for days.
	longestRest = time.Hour
	// While no probe is refused, their number doubles at each step.
	shortestStep, longestStep = 100 * time.Millisecond, 2 * time.Second

	// A probe that is not refused for so long, and for twice as long as any was, has been taken.
	leastPatience = 10 * time.Second
	// An outage is forgotten when no job has come to try it for so long.
	forgetAfter = 15 * time.Second
	// A rate limit that has tripped it explains any refusal for so long.
	rateLimitLasts = time.Minute
)

// A Try is one run of a job.
type Try struct {
	JobID string
	Began time.Time
	// Number orders tries by their start. FirstRefused is that of the job's first refusal in a row, if it has had one.
	Number, FirstRefused int64
	Refusals             int
	IsSuspect            bool // Others have succeeded since then, so it may be a bad job, and says little of the handler.
	IsLast               bool // A failure would make the job dead.
}

// A Breaker trips when a handler refuses jobs. After a wait it lets one through, and then more and more until the next refusal.
// So it never has to know that a slow job will succeed. It is not safe for concurrent use.
type Breaker struct {
	Slots int

	served    int64 // The number of the latest try to begin and succeed.
	recovered int64 // And of the latest among those whose job had been refused.
	outage    outage
	tripped   bool
	sign      rules.RefusalKind // Of the last refusal that tripped it, in the try trippedBy.
	trippedBy Try
	until     time.Time // The end of the wait.
	probedAt  time.Time // When the first job was let through after that.
	probes    int
	searched  int

	abandoned int // Handlers that have lost their slots, and still run.
	clogSince time.Time
}

// An outage is the refusals since the handler last gave any other answer.
type outage struct {
	since, downSince time.Time
	jobs             map[string]bool // The first few.
	firstToRest      string          // The job that first named a wait,
	firstRestEnds    time.Time       // and that wait's end.
	slowest          time.Duration
	dueBy            time.Time // When the jobs that it has put off are due again.
}

// Answered takes in any answer but a refusal. It does not cut a rest short.
func (b *Breaker) Answered() {
	b.outage = outage{}
	b.tripped = b.tripped && b.sign == rules.Throttled
}

// Served takes in a success.
func (b *Breaker) Served(try Try) {
	b.served = max(b.served, try.Number)
	if try.Refusals > 0 {
		b.recovered = max(b.recovered, try.Number)
	}
}

// RecoveredSince reports whether a job that had been refused has succeeded after this try, which shows that there was an outage.
func (b *Breaker) RecoveredSince(number int64) bool { return number < b.recovered }

// ServedSince reports whether a try has succeeded that began after this one.
func (b *Breaker) ServedSince(number int64) bool { return number < b.served }

// Refused takes in a refusal, after which the job would wait for retryIn. It reports whether the handler alone is to blame.
func (b *Breaker) Refused(try Try, refusal rules.Refusal, retryIn time.Duration) (excused bool) {
	isSuspect := try.IsSuspect && refusal.Kind != rules.Down
	if isSuspect && refusal.Kind != rules.Throttled {
		return false
	}
	now := time.Now()
	o := &b.outage
	if o.since.IsZero() {
		*o = outage{since: now, jobs: map[string]bool{}}
	}
	if len(o.jobs) < jobsToTrip {
		o.jobs[try.JobID] = true
	}
	o.slowest = max(o.slowest, now.Sub(try.Began))
	if len(o.jobs) < jobsToTrip && (isSuspect || !refusal.Kind.IsClear()) {
		restedForAll := b.sign == rules.Throttled && b.trippedBy.Number > try.FirstRefused && b.trippedBy.JobID != try.JobID
		return isSuspect && restedForAll && now.Sub(b.until) < rateLimitLasts
	}

	wait := b.Interval()
	if refusal.Wait > 0 && o.firstToRest == "" {
		o.firstToRest, o.firstRestEnds = try.JobID, now.Add(min(refusal.Wait, longestRest))
	}
	switch {
	case !refusal.Kind.IsClear():
		o.dueBy = health.Later(o.dueBy, now.Add(min(retryIn, longestRest)))
	case try.JobID == o.firstToRest: // One job alone holds the others back only briefly.
		wait = cmp.Or(min(refusal.Wait, SlowestProbe), wait)
	default:
		wait = cmp.Or(min(refusal.Wait, longestRest), wait)
	}
	if refusal.Kind != rules.Throttled || try.Began.After(health.Later(o.since, o.firstRestEnds)) { // One rest is no outage.
		o.downSince = cmp.Or(o.downSince, now)
	}
	if !b.rests() {
		b.sign = refusal.Kind
	}
	b.tripped, b.trippedBy = true, try
	b.until = health.Later(b.until, now.Add(wait))
	b.probedAt, b.probes = time.Time{}, 0
	return refusal.Kind.IsClear()
}

func (b *Breaker) rests() bool { return b.sign == rules.Throttled && time.Now().Before(b.until) }

// Interval is the wait between probes, which grows with the outage.
func (b *Breaker) Interval() time.Duration {
	if b.outage.since.IsZero() {
		return FirstProbe
	}
	return min(max(time.Since(b.outage.since)/2, FirstProbe), SlowestProbe)
}

// allowance returns how many more probes may begin now, and how long it is until that changes.
// It closes the breaker once that many fill the slots.
func (b *Breaker) allowance() (probes int, next time.Duration) {
	step := min(max(2*b.outage.slowest, shortestStep), longestStep)
	switch {
	case time.Now().Before(b.until):
		return 0, time.Until(b.until)
	case b.probedAt.IsZero():
		return 1, step
	}
	batch := 1 << min(time.Since(b.probedAt)/step, 30)
	b.tripped = batch < b.Slots || batch == 1
	return 2*batch - 1 - b.probes, step
}

// Unbounded is the room of a handler that may have any number of jobs.
const Unbounded = math.MaxInt

// Room returns how many jobs may be claimed for the handler, and when to ask again if that is bounded and will pass by itself.
func (b *Breaker) Room() (jobs int, next time.Duration) {
	switch {
	case b.abandoned >= b.Slots:
		return 0, 0
	case !b.tripped:
		return Unbounded, 0
	}
	jobs, next = b.allowance()
	if jobs > 0 {
		b.searched = 0
	}
	if !b.tripped || !b.sign.IsClear() && b.searched < jobsToSearch {
		return Unbounded, 0
	}
	return jobs, next
}

// Admit returns zero if a claimed job may run, and otherwise how long it must wait.
// After an unclear sign, the jobs that have nothing to lose all run.
func (b *Breaker) Admit(try Try) (wait time.Duration) {
	if !b.tripped {
		return 0
	}
	b.searched++
	atRisk := b.sign.IsClear() || try.Refusals > 0 || try.IsLast && b.sign.GotThrough()
	probes, next := b.allowance()
	if !b.sign.IsClear() { // A probe costs its job something, so those that have paid least go first.
		wait = time.Until(b.until) + time.Duration(min(try.Refusals, 20))*shortestStep
	}
	switch {
	case atRisk && wait > 0:
		return wait
	case atRisk && probes <= 0:
		return next
	}
	b.probedAt = cmp.Or(b.probedAt, time.Now())
	b.probes++
	return 0
}

// Tripped reports whether jobs are held back.
func (b *Breaker) Tripped() bool { return b.tripped }

// NoteAbandoned counts a handler that loses its slot, or with -1 returns after all.
func (b *Breaker) NoteAbandoned(change int) {
	b.abandoned += change
	b.clogSince = cmp.Or(b.clogSince, time.Now())
	if b.abandoned < b.Slots {
		b.clogSince = time.Time{}
	}
}

// A Report says what is wrong with the handler. Each time is zero if that is not.
type Report struct {
	DownSince, HungSince, RestsUntil time.Time
	Abandoned                        int // Zero until they are too many.
}

// Report also ends an outage that nothing confirms. running says whether the handler has a job.
func (b *Breaker) Report(running bool) (report Report) {
	o := &b.outage
	taken := !b.probedAt.IsZero() && time.Since(b.probedAt) > max(2*o.slowest, leastPatience)
	if taken || !running && time.Since(health.Later(b.until, o.dueBy)) > forgetAfter {
		b.tripped, o.downSince, o.firstToRest = false, time.Time{}, ""
	}
	switch {
	case b.abandoned >= b.Slots:
		report.HungSince, report.Abandoned = b.clogSince, b.abandoned
	case b.sign == rules.TimedOut:
		report.HungSince = o.downSince
	default:
		report.DownSince = o.downSince
	}
	if b.rests() {
		report.RestsUntil = b.until
	}
	return report
}
