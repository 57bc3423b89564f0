package alert

import (
	"slices"
	"time"
)

const (
	// refreshEvery paces the messages to channels that forget.
	refreshEvery = 2 * time.Minute
	// settleTime is how long a state must last before a channel hears of it a
	// second time. Anything shorter is flapping.
	settleTime = 5 * time.Minute
	// A resolution waits so long for a worker with its destination's settings, and then goes to where the channel leads now.
	redirectAfter = 10 * time.Second
	// A resolution that no worker has sent by then is given up.
	resolutionLife = 7 * 24 * time.Hour
)

// A Step is the next message that a destination is owed.
type Step struct {
	Destination
	At     time.Time
	Reason Reason
	Tier   int
}

// Plan is the rule of escalation. It returns the next step for each destination of a policy, the soonest
// first. It sends nothing and reads no clock, so the Incident workflow and the workers' senders both follow it.
func (i Incident) Plan(policy Policy, now time.Time) (steps []Step) {
	if i.Open() {
		steps = i.planAlerts(policy, now)
	} else {
		steps = i.planResolutions(policy)
	}
	slices.SortStableFunc(steps, func(a, b Step) int { return a.At.Compare(b.At) })
	return steps
}

func (i Incident) planAlerts(policy Policy, now time.Time) (steps []Step) {
	tierTimes := i.tierTimes(policy, now)
	for _, channel := range policy.channels() {
		owed := i.owed(policy, channel, tierTimes, now)
		if len(owed) == 0 {
			continue
		}
		step := slices.MinFunc(owed, func(a, b Step) int { return a.At.Compare(b.At) })
		if page := owed[0]; !page.At.After(now) { // It says all that a lesser message would.
			step = page
		}
		// One message at a time, so that they arrive in order.
		step.At = later(step.At, i.recipient(step.Destination).Recipient.RetryAt)
		steps = append(steps, step)
	}
	return steps
}

// tierTimes says when each tier fires, or fired. It leaves out those that will not as things stand.
func (i Incident) tierTimes(policy Policy, now time.Time) (times []time.Time) {
	cause := i.Last(EventCause)
	for n, tier := range policy.Tiers {
		fired := n < i.Tier()
		// A tier with no delay is never called off: a worker may have sent it, and died with the only record of that.
		if n > 0 && cause.Verdict.Warning() || !fired && i.AckedBy() != "" && tier.After > 0 {
			break
		}
		at := cause.TiersFrom.Add(tier.After)
		if at.After(now) && (fired || n > 0 && !times[n-1].After(now) && i.reachesNobody(policy, policy.Tiers[n-1])) {
			at = i.Last(EventMessage).At
		}
		times = append(times, at)
	}
	return times
}

func (i Incident) reachesNobody(policy Policy, tier Tier) bool {
	return !slices.ContainsFunc(tier.Channels, func(channel Name) bool {
		r := i.recipient(policy.Destination(channel)).Recipient
		return !r.Unreachable() || i.tierOf(r) == 0
	})
}

// owed lists the messages that time alone will bring a channel, the weightiest first.
func (i Incident) owed(policy Policy, channel Name, tierTimes []time.Time, now time.Time) (steps []Step) {
	to := policy.Destination(channel)
	last := i.recipient(to)
	r := last.Recipient
	owe := func(reason Reason, tier int, at time.Time) {
		steps = append(steps, Step{Destination: to, At: at, Reason: reason, Tier: tier})
	}
	addressed := false
	for n, at := range slices.Backward(tierTimes) {
		if !slices.Contains(policy.Tiers[n].Channels, channel) {
			continue
		}
		addressed = true
		if i.tierOf(r) <= n {
			owe(ReasonAlert, n+1, at)
		}
	}
	// Of a channel's tiers, the highest that is due goes first.
	if due := slices.IndexFunc(steps, func(s Step) bool { return !s.At.After(now) }); due >= 0 {
		return steps[due:]
	}
	if i.tierOf(r) == 0 {
		addressed = false
	}
	if addressed && !r.RetryAt.IsZero() {
		owe(r.Reason, r.Tier, r.RetryAt)
	}
	cause := i.Last(EventCause)
	// A refusal may pass, as a 404 does after a deploy, and nothing else would bring a warning again.
	reminds := !cause.Verdict.Warning() && r.Tier >= len(policy.Tiers) || r.Outcome == Refused
	if addressed && reminds && policy.Repeat > 0 && i.AckedBy() == "" {
		owe(ReasonReminder, r.Tier, r.PagedAt.Add(policy.Repeat))
	}
	heard := slices.Index(r.Heard, condition(cause.Verdict))
	switch {
	case !addressed || !r.RetryAt.IsZero():
	case heard < 0:
		owe(ReasonChange, r.Tier, cause.At)
	case heard < len(r.Heard)-1:
		owe(ReasonChange, r.Tier, cause.At.Add(settleTime))
	}
	if channel.forgets() && !last.At.IsZero() {
		owe(ReasonRefresh, r.Tier, last.At.Add(refreshEvery))
	}
	return steps
}

// planResolutions reaches each destination that may know of the incident, whatever the others do.
func (i Incident) planResolutions(policy Policy) (steps []Step) {
	for _, last := range i.Recipients() {
		r := last.Recipient
		step := Step{Destination: r.Destination, At: i.Last(EventEnd).At, Reason: ReasonResolution, Tier: r.Tier}
		if r.Outcome == Sending || r.Reason == ReasonResolution { // An alert under way may still arrive, so nothing may overtake it.
			step.At = later(step.At, r.RetryAt)
		}
		here := policy.Destination(r.Channel)
		switch {
		case !r.MayKnow || here.Digest == "" && r.Channel != Log:
		case r.isAt(here):
			steps = append(steps, step)
		case i.recipient(here).At.IsZero():
			step.At = step.At.Add(redirectAfter)
			steps = append(steps, step)
		}
	}
	return steps
}

// tierOf is the tier that has paged a recipient since the tiers last began, or 0.
func (i Incident) tierOf(r Recipient) int {
	if r.PagedAt.Before(i.Last(EventCause).TiersFrom) {
		return 0
	}
	return r.Tier
}

// Tier is the highest that has fired.
func (i Incident) Tier() (tier int) {
	for _, event := range i.Recipients() {
		tier = max(tier, i.tierOf(event.Recipient))
	}
	return tier
}

// ActiveUntil is when the incident needs nothing more. It is after now for one that is open.
func (i Incident) ActiveUntil(now time.Time) time.Time {
	ended := i.Last(EventEnd).At
	switch {
	case i.Open():
		return now.Add(resolutionLife)
	case slices.ContainsFunc(i.Recipients(), func(e Event) bool { return e.Recipient.MayKnow }):
		return ended.Add(resolutionLife)
	default:
		return ended
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
