// Package queue holds the words that every part of canaryq shares. It imports
// only the standard library.
//
// A queue's condition is a [Status]. Its [Verdict] has a [State], one word such
// as [Idle] or [Blind], and in trouble a [Cause] with a summary and a fix:
//
//	if !status.Healthy() {
//		log.Println(status.State, status.Cause, status.Summary, status.Fix)
//	}
//
// Trouble that lasts becomes an [Incident], which tells people until it is over.
//
// The rest is a queue's names in Temporal. Package starter uses them for you.
// With a plain Temporal client, send a [Control] as [SignalControl] to the
// workflow [OrchestratorID], or ask it [QueryStatus].
package queue
