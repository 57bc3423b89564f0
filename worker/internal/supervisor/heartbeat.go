package supervisor

import (
	"context"
	"time"

	"github.com/canaryq/canaryq/queue"
)

const (
	pingEvery    = 20 * time.Second
	idleLogEvery = 30 * time.Second
)

// A heartbeat shows the outside that the queue is healthy, and not merely silent.
type heartbeat struct {
	*Supervisor
	pingedAt, loggedAt time.Time
}

// Well reports whether this worker and the workflow both find the queue healthy, with no incident open.
// A warning that lingers does not count, since the ping must go on showing life meanwhile.
func (s *Supervisor) Well() bool {
	memo := s.state().run.Memo
	incident := s.OpenIncident()
	warned := incident.Cause.Lingers()
	verdict := s.Verdict()
	return isWell(verdict.State, verdict.Cause) && isWell(memo.State, memo.Cause) && (warned || incident.State == "" && memo.Incident == "")
}

func isWell(state queue.State, cause queue.Cause) bool {
	return state.Healthy() || cause.Lingers()
}

func (h *heartbeat) beat(ctx context.Context) {
	if !h.Well() {
		return
	}
	verdict := h.Verdict()
	if verdict.State == queue.Idle && time.Since(h.loggedAt) >= idleLogEvery {
		h.loggedAt = time.Now()
		h.Logger.InfoContext(ctx, "idle heartbeat: no job is due, and none is hidden", "role", verdict.Role, "table", verdict.Table)
	}
	// One worker pings for all, as such services limit the rate.
	workers := h.Monitor.Settings().Workers
	if time.Since(h.pingedAt) >= pingEvery && (len(workers) == 0 || workers[0] == h.Worker) && h.MayPing() {
		h.pingedAt = time.Now()
		if err := h.Alerts.Heartbeat(ctx, h.Queue); err != nil && ctx.Err() == nil {
			h.Logger.WarnContext(ctx, "the dead-man ping failed", "error", err)
		}
	}
}
