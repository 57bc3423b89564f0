package adopt

import (
	"regexp"
	"slices"
	"strings"
)

var (
	wordBoundary = regexp.MustCompile(`(\p{Ll}|\d)(\p{Lu})|(\p{Lu})(\p{Lu}\p{Ll})`)
	wordPattern  = regexp.MustCompile(`[\p{L}\d]+`)
)

// words splits a name in snake, camel or any other case, and lowers it.
func words(name string) []string {
	return wordPattern.FindAllString(strings.ToLower(wordBoundary.ReplaceAllString(name, "$1$3 $2$4")), -1)
}

// joinedName matches what PostgreSQL makes of an unquoted processedAt or isSent.
var joinedName = regexp.MustCompile(`^(is|date)?([a-z]{2,}?)(at|on|date|time)?(utc)?$`)

// core returns "processed" for processedat, and any other name as it is.
func core(name string) string { return joinedName.ReplaceAllString(name, "$2") }

// key makes IN_PROGRESS, inProgress and in-progress alike.
func key(name string) string { return strings.Join(words(name), "") }

// stem makes scan, scans and scanned alike, roughly.
func stem(word string) string {
	for _, ending := range []string{"ing", "ed", "es", "s", "e"} {
		if root, ok := strings.CutSuffix(word, ending); ok && len(root) > 2 {
			word = root
			break
		}
	}
	if n := len(word); n > 2 && word[n-1] == word[n-2] {
		return word[:n-1]
	}
	return word
}

// A vocabulary is a set of keys.
type vocabulary []string

func vocab(keys string) vocabulary { return strings.Fields(keys) }

func (v vocabulary) has(name string) bool { return slices.Contains(v, key(name)) }

// inside reports whether any word of name is in the vocabulary.
func (v vocabulary) inside(name string) bool { return slices.ContainsFunc(words(name), v.has) }

// filter returns the items that pass a test.
func filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// best returns the items that pass the first test that any item passes.
func best[T any](items []T, tests ...func(T) bool) []T {
	for _, test := range tests {
		if kept := filter(items, test); len(kept) > 0 {
			return kept
		}
	}
	return nil
}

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
	deedWords = vocab(`sent delivered published dispatched relayed forwarded consumed acked acknowledged synced notified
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

func looksDone(value string) bool { return plainDoneWords.has(value) || deedWords.has(value) }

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
