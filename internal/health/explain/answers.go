package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

// say makes an answer whose sentence begins with the job, and whose commands name its queue.
func (i *inquiry) say(reason queue.Reason, fix, format string, args ...any) Answer {
	summary := "Job " + i.ID + " " + fmt.Sprintf(format, args...)
	return Answer{Reason: reason, Summary: strings.TrimSpace(summary), Fix: queue.Address(fix, i.Queue)}
}

const startWorker = "Start one with `canaryq worker`. If one is running, its log says what keeps it from the database."

func (i *inquiry) retryCommand() string { return i.command([]string{"jobs", "retry"}) }

// command quotes one whose first argument is the job's id.
func (i *inquiry) command(name []string, arguments ...string) string {
	words := slices.Concat([]string{"canaryq"}, name, []string{"--queue", i.Queue})
	if strings.HasPrefix(i.ID, "-") {
		words = append(words, "--")
	}
	return "`" + text.Shell(slices.Concat(words, []string{i.ID}, arguments)...) + "`"
}

func (i *inquiry) ago(t time.Time) string { return text.Roughly(i.job.Now.Sub(t)) + " ago" }

func (i *inquiry) lastError() string {
	if i.job.LastError == "" {
		return ""
	}
	line, _, _ := strings.Cut(i.job.LastError, "\n")
	// More sentences may follow.
	return " Its last error was: " + strings.TrimRight(text.Trim(line, 300), ".: \r") + "."
}

// byRules words the reason that the claim's own rules give.
func (i *inquiry) byRules() Answer {
	answer := i.wordReason()
	answer.Summary = strings.TrimSpace(answer.Summary + " " + i.job.Detail)
	for _, verdict := range i.verdicts {
		if i.isPartOf(verdict.Cause, answer.Reason) {
			return answer.withTrouble(verdict)
		}
	}
	return answer
}

// isPartOf reports whether a job that looks ordinary by itself may be caught up in this trouble of its queue's.
func (i *inquiry) isPartOf(cause queue.Cause, reason queue.Reason) bool {
	switch reason {
	case queue.ReasonRunning:
		return cause == queue.NoPoller || cause == queue.SlotsStuck || cause == queue.HandlerHung
	case queue.ReasonNotDue:
		return cause == queue.HandlerDown && i.job.Setbacks.Refusals > 0 ||
			(cause == queue.AttemptsFail || cause == queue.HandlerHung) && i.job.Attempts > 0
	default:
		return false
	}
}

// withTrouble adds the queue's trouble, whose fix then matters more than the job's.
func (a Answer) withTrouble(trouble queue.Verdict) Answer {
	a.Summary, a.Fix = a.Summary+" The queue is "+string(trouble.State)+". "+trouble.Summary, trouble.Fix
	return a
}

func (i *inquiry) wordReason() Answer {
	job, reason := i.job, i.job.Reason
	table := i.observer.TableName()
	switch reason {
	case queue.ReasonFinished:
		return i.finished()
	case queue.ReasonRunning:
		return i.running()
	case queue.ReasonNotDue:
		return i.notDue()
	case queue.ReasonExpired:
		return i.say(reason, "Enqueue it again, if it is still wanted.", "has expired without starting, and any worker will cancel it.")
	case queue.ReasonDependency:
		return i.say(reason, "Ask the same of the jobs that it waits for.", "depends on other jobs.")
	case queue.ReasonSleeping:
		return i.say(reason, "It wakes by itself.", "is asleep.")
	case queue.ReasonSignal:
		return i.say(reason, "Send it with "+i.command([]string{"signal"}, "NAME")+".", "waits for a signal.")
	case queue.ReasonBudget:
		return i.say(reason, "It wakes when its turn comes. `canaryq budget set NAME --rate N/UNIT` raises the rate.", "waits for a budget.")
	case queue.ReasonLimit:
		return i.say(reason, "It runs when the limit has room.", "is due, but a limit holds it back.")
	case queue.ReasonPaused:
		pause := i.settings.Pause
		how := "paused"
		if pause.By != "" {
			how += " by " + pause.By
		}
		return i.say(reason, "Run `canaryq resume`.", "is due, but queue %s was %s %s.", i.Queue, how, i.ago(cmp.Or(pause.Since, job.Now)))
	case queue.ReasonStopped:
		stop := cmp.Or(i.settings.Stop, &queues.Stop{Since: job.Now})
		how := "stopped"
		if stop.Cause == queue.Terminated {
			how += " by the termination of its workflow"
		}
		return i.say(reason, "Run `canaryq start`.", "is due, but queue %s was %s %s.", i.Queue, how, i.ago(stop.Since))
	case queue.ReasonNoHandler:
		return i.say(reason, "Start a worker that handles the kind, or cancel the job.",
			"is due, but no live worker of queue %s has a handler for its kind, %q. They handle %s.",
			i.Queue, job.Kind, cmp.Or(text.Trim(strings.Join(i.settings.Kinds, ", "), 300), "no kind"))
	case queue.ReasonUnknownStatus:
		return i.say(reason, "Correct the row, or run `canaryq adopt --apply` "+health.AdmitStatuses(job.State)+".",
			"will never run: its status in %s is %q, which the mapping does not know.", table, job.State)
	case queue.ReasonOrphaned:
		return i.say(reason, health.OrphansFix, "is marked %q in %s, but no worker holds it.", job.State, table)
	case queue.ReasonClaimsFail:
		return i.say(reason, "Correct the row, or the constraint or trigger that refuses it.", "is due, but %s refuses its claim.", table)
	default:
		return i.say(reason, "", "is held back (%s).", reason)
	}
}

func (i *inquiry) finished() Answer {
	m := i.settings.Mapping
	if m != nil && slices.Contains(m.Status.Other, i.job.State) {
		return i.say(queue.ReasonFinished, "", "has the status %q, which canaryq leaves alone.", i.job.State)
	}
	when := ""
	if i.job.End != nil {
		when = " " + i.ago(*i.job.End)
	}
	answer := i.say(queue.ReasonFinished, "", "finished%s, and is %q.", when, i.job.State)
	// Of an adopted table's rows, only the dead have a known end.
	adopted := i.settings.Mapping != nil
	if adopted && i.job.End != nil || !adopted && i.job.State != "done" {
		answer.Summary += i.lastError()
		answer.Fix = "To run it again: " + i.retryCommand() + "."
	}
	if i.job.CancelledBy != "" {
		answer.Fix = "Retrying the job that failed brings this one back. `canaryq why " + i.job.CancelledBy + "` leads to it."
	}
	return answer
}

func (i *inquiry) running() Answer {
	job := i.job
	expired := job.LeaseEnds == nil || job.LeaseEnds.Before(job.Now)
	switch {
	case job.AwaitsCallback && !expired:
		return i.say(queue.ReasonRunning, "If it is taking too long, look at the service behind the handler, "+
			"and at whether that can reach CANARYQ_API_URL.",
			"is running elsewhere: on attempt %d its handler said that it finishes later. "+
				"It takes no slot, and waits for its callback until its timeout at %s, in %s.",
			job.Attempts, job.LeaseEnds.UTC().Format(time.RFC3339), text.Roughly(job.LeaseEnds.Sub(job.Now)))
	case job.AwaitsCallback && len(i.settings.Workers) == 0:
		return i.say(queue.ReasonNoWorker, startWorker,
			"has timed out, or its callback was told of a failure or a snooze, and queue %s has no live worker to record that.", i.Queue)
	case job.AwaitsCallback:
		return i.say(queue.ReasonRunning, "",
			"has timed out, or its callback was told of a failure or a snooze, which a worker is about to record.")
	case expired && len(i.settings.Workers) == 0:
		return i.say(queue.ReasonNoWorker, startWorker,
			"was running on a worker that is gone, and queue %s has no live worker to take it over.", i.Queue)
	case expired:
		return i.say(queue.ReasonRunning, "", "is marked as running, but its lease has expired, so a worker is about to take it over.")
	case job.Unrecorded != "":
		return i.say(queue.ReasonClaimsFail, "Correct the row, or the constraint, trigger or policy in its way. "+
			"The worker keeps the outcome and tries again, so do not restart it first, or the job runs again.",
			"has ended attempt %d, but its outcome cannot be recorded in %s. The cause: %s.",
			job.Attempts, i.observer.TableName(), job.Unrecorded)
	case job.StartedAt != nil:
		return i.say(queue.ReasonRunning, "", "is running: attempt %d began %s.", job.Attempts, i.ago(*job.StartedAt))
	default:
		return i.say(queue.ReasonRunning, "", "is running, on attempt %d.", job.Attempts)
	}
}

func (i *inquiry) notDue() Answer {
	job, fix := i.job, ""
	if i.settings.Mapping == nil {
		fix = "To run it now: " + i.retryCommand() + "."
	}
	if job.DueAt == nil || !job.DueAt.After(job.Now) {
		return i.say(queue.ReasonNotDue, fix, "is not due: a time in its row has yet to come, or never will.%s", i.lastError())
	}
	when := job.DueAt.UTC().Format(time.RFC3339)
	if job.DueAt.Before(job.Now.AddDate(1, 0, 0)) { // A duration holds no more than 292 years.
		when += ", in " + text.Roughly(job.DueAt.Sub(job.Now))
	}
	if job.Setbacks.Crashes > 0 && job.Setbacks.Refusals == 0 {
		return i.say(queue.ReasonNotDue, "", "was running when its worker died or froze, %s in a row. "+
			"It is kept apart from other such jobs, and waits until %s.", english.Plural(job.Setbacks.Crashes, "time", ""), when)
	}
	if job.Setbacks.Refusals > 0 {
		return i.say(queue.ReasonNotDue, "", "was turned away by its handler, which was down or asked for a rest, and waits until %s.%s",
			when, i.lastError())
	}
	if job.Attempts > 0 {
		return i.say(queue.ReasonNotDue, fix, "failed on attempt %d, and waits out its backoff until %s.%s",
			job.Attempts, when, i.lastError())
	}
	return i.say(queue.ReasonNotDue, fix, "is not due until %s.", when)
}

func (i *inquiry) hidden(role, cannot string, report doctor.Report) Answer {
	return i.say(queue.ReasonHidden, health.PolicyFix(&report, role), "is in %s, but role %s %s it, because of a policy. %s",
		i.observer.TableName(), role, cannot, report.Explain(doctor.Policies))
}

func (i *inquiry) refused(role string, err error) Answer {
	return i.say(queue.ReasonClaimsFail, "`canaryq doctor` lists what the role lacks.",
		"cannot be claimed by role %s: %s.", role, store.Classify(err).Detail)
}

func (i *inquiry) locked(holders []health.Blocker) Answer {
	if len(holders) == 0 {
		return i.say(queue.ReasonLocked, "Find the transaction in pg_stat_activity, and end it.",
			"is due, but another transaction holds its row.")
	}
	return i.say(queue.ReasonLocked, "Let that transaction finish, or end it:\n"+holders[0].EndSQL,
		"is due, but its row is locked by %s.", health.NameBlockers(holders, "or"))
}
