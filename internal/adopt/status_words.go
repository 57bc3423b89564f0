package adopt

import (
	"strings"
)

// What status values mean.
var (
	readyWords = vocab(`pending queued enqueued inqueue new ready waiting wait todo created open available scheduled due
		unprocessed unsent unpublished unhandled undelivered unclaimed notstarted notsent notprocessed submitted requested
		received idle init initial incoming runnable backlog outstanding`)
	retryWords   = vocab(`retry retrying retryable toretry willretry pendingretry retrypending retryscheduled requeued`)
	runningWords = vocab(`running processing inprogress inprocess working executing doing inflight busy ongoing`)
	claimedWords = vocab(`active started claimed locked leased reserved taken picked pickedup assigned acquired`)
	// plainDoneWords say that the work is over, and nothing of what it was.
	plainDoneWords = vocab(`done completed complete succeeded success successful finished processed handled executed
		performed ok`)
	doneVerbs = vocab(`sent delivered published dispatched relayed forwarded consumed acked acknowledged synced notified
		emitted indexed imported exported applied fulfilled resolved executed ran built paid shipped`)
	failedWords = vocab(`failed fail failure error errored dead deadletter deadlettered dlq failedpermanently
		permanentlyfailed permanentfailure fatal`)
	gaveUpWords = vocab(`discarded exhausted abandoned gaveup givenup buried broken crashed poison poisoned undeliverable`)
	// decisionWords are what someone chose for a row, and never a failure of its work.
	decisionWords = vocab(`draft cancelled canceled cancelling canceling paused suspended skipped ignored archived expired
		deleted removed held hold onhold blocked approved accepted disabled inactive void voided refunded superseded deferred
		delayed postponed snoozed suppressed unsubscribed revoked withdrawn flagged review reviewing`)
	otherWords = append(vocab(`rejected declined denied aborted stopped killed terminated timedout timeout bounced stalled quarantined`),
		decisionWords...)
)

// looksReady reports whether a producer might mean "run this" by the value.
func looksReady(value string) bool {
	parts := words(value)
	return len(parts) == 0 && strings.TrimSpace(value) == "" || readyWords.has(value) || retryWords.has(value) ||
		len(parts) > 1 && vocab(`pending queued ready to needs`).has(parts[0])
}

func looksDone(value string) bool { return plainDoneWords.has(value) || doneVerbs.has(value) }

// looksRunning also takes any verb in progress, such as "sending".
func looksRunning(value string) bool {
	return runningWords.has(value) || claimedWords.has(value) ||
		strings.HasSuffix(key(value), "ing") && !looksReady(value) && !otherWords.inside(value) && !strings.Contains(key(value), "waiting")
}

func looksFailed(value string) bool {
	return failedWords.inside(value) && !retryWords.inside(value) || failedWords.has(value) || gaveUpWords.has(value)
}

func understood(value string) bool {
	return looksReady(value) || looksDone(value) || looksRunning(value) || looksFailed(value) || otherWords.inside(value)
}
