package adopt

import (
	"strings"
)

// What status values mean. A value that is in no list is asked about.
var (
	readyWords = vocab(`pending queued enqueued inqueue new ready waiting wait todo created open available scheduled due
		unprocessed unsent unpublished notstarted submitted requested received`)
	retryWords   = vocab(`retry retrying retryable requeued`)
	runningWords = vocab(`running processing inprogress inprocess working executing inflight busy`)
	claimedWords = vocab(`started claimed locked leased reserved taken picked pickedup`)
	// plainDoneWords say that the work is over, and nothing of what it was.
	plainDoneWords = vocab(`done completed complete succeeded success successful finished processed handled executed
		performed ok`)
	doneVerbs   = vocab(`sent delivered published dispatched relayed consumed acked synced notified indexed imported exported resolved paid`)
	failedWords = vocab(`failed fail failure error errored dead deadletter deadlettered dlq fatal unsuccessful discarded exhausted abandoned`)
	// decisionWords are what someone chose for a row, and never a failure of its work.
	decisionWords = vocab(`draft cancelled canceled cancelling canceling paused suspended skipped ignored archived expired
		deleted held hold disabled superseded suppressed`)
)

// looksReady reports whether a producer might mean "run this" by the value.
func looksReady(value string) bool {
	parts := words(value)
	return strings.TrimSpace(value) == "" || readyWords.has(value) || retryWords.inside(value) ||
		len(parts) > 1 && vocab(`pending queued ready to needs`).has(parts[0])
}

func looksDone(value string) bool { return plainDoneWords.has(value) || doneVerbs.has(value) }

// looksRunning also takes any verb in progress, such as "sending".
func looksRunning(value string) bool {
	return runningWords.has(value) || claimedWords.has(value) ||
		strings.HasSuffix(key(value), "ing") && !looksReady(value) && !decisionWords.inside(value) && !strings.Contains(key(value), "waiting")
}

func looksFailed(value string) bool {
	return failedWords.inside(value) && !retryWords.inside(value) || failedWords.has(value)
}

// saysRetry reports whether a row that waits with this status has been tried before.
func saysRetry(value string) bool { return retryWords.inside(value) || looksFailed(value) }

func understood(value string) bool {
	return looksReady(value) || looksDone(value) || looksRunning(value) || looksFailed(value) || decisionWords.inside(value)
}
