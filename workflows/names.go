// Package workflows holds the Orchestrator, one for each queue, and the
// Incident that it opens. They make decisions only, and are deterministic.
package workflows

// WorkerTaskQueue carries the steps that are meant for one worker: the jobs that it
// has claimed, and the checks of its own trouble.
func WorkerTaskQueue(worker string) string { return "canaryq-worker/" + worker }

// Format is in the memo of each run. A worker replaces a run of an earlier format, which it could not
// replay, so raise it with any change to the commands that a workflow issues.
const Format = 3

// MemoFormat holds an Incident's [Format].
const MemoFormat = "format"

// SignalReport takes an [activities.Report] to the Orchestrator, so that no news waits for the next check.
const SignalReport = "report"
