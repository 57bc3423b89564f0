package health

import "github.com/canaryq/canaryq/queue"

// checkListener finds a direct URL that does not work. Polls still find every job, so it is a warning.
func checkListener(e Evidence) finding {
	f := e.ListenerFailure
	if f == nil {
		return finding{}
	}
	mayPass := f.Cause != queue.LoginRefused && e.confirmedAt(f.Last).inGrace(f.Since)
	return finding{grace: e.StallAfter, local: true, silent: true, Verdict: queue.Verdict{
		State: queue.Late, Cause: queue.NotListening, Since: f.Since, InGrace: mayPass,
		Summary: "The worker hears of no new job through CANARYQ_DIRECT_DATABASE_URL: " + f.Detail + ". Jobs start up to a second late.",
		Fix:     "Correct that URL, or remove it, and restart the worker. It must reach the same database, with no transaction pooler.",
	}}
}
