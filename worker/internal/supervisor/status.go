package supervisor

import "github.com/canaryq/canaryq/queue"

// FreshStatus completes the Orchestrator's answer to the status query with this
// worker's last check. The loop checks every few minutes and hears only of news,
// so its counts, its incident's tier, and whether the queue is idle or working, would be that old.
func (s *Supervisor) FreshStatus(status queue.Status) queue.Status {
	known, _ := s.keeper.Record()
	if progress := known.Progress(); progress != nil && status.Incident != nil && progress.Key == status.Incident.Key {
		status.Incident.Tier = max(status.Incident.Tier, progress.Tier)
	}
	return freshen(status, s.Monitor.Verdict())
}

// freshen updates the details of a status from this worker's newer verdict. It never
// changes whether the queue is in trouble, or which worker is.
func freshen(status queue.Status, own queue.Verdict) queue.Status {
	if own.SameNews(status.Verdict) && own.CheckedAt.After(status.CheckedAt) && (own.Healthy() || own.Worker == status.Worker) {
		status.Verdict = own
	}
	return status
}
