package explain

import (
	"fmt"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

func (i *inquiry) noWorker(served []string) Answer {
	answer := i.say(queue.ReasonNoWorker, startWorker, "is due, but queue %s has no live worker.", i.Queue)
	near := text.NearMiss(i.Queue, served)
	if near != "" {
		answer.Summary += " Workers serve " + near + ": is the name mistyped?"
	}
	return answer
}

// reasonOfCause has the reason of a job in line whose worker has found this cause.
var reasonOfCause = map[queue.Cause]queue.Reason{
	queue.HandlerDown: queue.ReasonHandlerDown,
	queue.TableHidden: queue.ReasonHidden,
	queue.TableLocked: queue.ReasonLocked,

	queue.DatabaseChanged: queue.ReasonNoWorker, queue.TableReplaced: queue.ReasonNoWorker,

	queue.ClaimsFail: queue.ReasonClaimsFail, queue.WritesLost: queue.ReasonClaimsFail, queue.PermissionDenied: queue.ReasonClaimsFail,
	queue.SchemaChanged: queue.ReasonClaimsFail, queue.ReadOnly: queue.ReasonClaimsFail,
}

// workersTrouble answers if every worker has found something that keeps it from all jobs.
func (i *inquiry) workersTrouble() (answer Answer) {
	for _, verdict := range i.verdicts {
		reason := reasonOfCause[verdict.Cause]
		if reason == "" {
			return Answer{}
		}
		answer = i.say(reason, verdict.Fix, "is due, but queue %s is %s. %s", i.Queue, verdict.State, verdict.Summary)
	}
	return answer
}

func (i *inquiry) inLine(place int) Answer {
	var free int
	var perSecond float64
	var holding queue.Verdict
	for _, verdict := range i.verdicts {
		if verdict.Healthy() && verdict.Summary != "" { // It leaves its free slots empty, and says why.
			holding = verdict
		} else {
			free += verdict.Pace.Slots - verdict.Pace.Busy
		}
		perSecond += verdict.Pace.PerSecond
	}
	answer := i.say(queue.ReasonInLine, "To shorten the line, add workers or raise CANARYQ_CONCURRENCY.", "is number %d in line.", place)
	answer.Place = place
	switch {
	case place == 0:
		answer = i.say(queue.ReasonInLine, answer.Fix, "is in line, behind more than %d others.", store.LongestLine)
	case place <= free:
		answer.Summary += " The workers had free slots when they last reported, so it should be about to start."
		answer.Fix = ""
	case perSecond > 0:
		answer.ExpectedWait = float64(place) / perSecond
		answer.Summary += fmt.Sprintf(" At the current %s, it starts in about %s.",
			text.Rate(perSecond), text.Roughly(health.AtRate(place, perSecond)))
	default:
		answer.Summary += " No attempt has ended lately, so the wait cannot be estimated."
	}
	if holding.Summary != "" && place > free {
		answer.Summary, answer.Fix = answer.Summary+" "+holding.Summary, holding.Fix
	}
	worst := queue.Worst(queue.Verdict{State: queue.Idle}, i.verdicts...)
	if !worst.Healthy() && worst.Cause != queue.NoTemporal {
		return answer.withTrouble(worst)
	}
	return answer
}
