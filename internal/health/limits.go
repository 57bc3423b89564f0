package health

import (
	"fmt"
	"time"

	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

// A Hold is a due job that a limit has held for so long, with no job starting under that limit.
type Hold struct {
	JobID string
	For   time.Duration
}

// checkLimits lets a limit hold jobs for as long as it moves.
func checkLimits(e Evidence) queue.Verdict {
	if e.MaxWait <= 0 || e.Hold.For <= e.MaxWait || e.Paused || e.Stopped {
		return queue.Verdict{}
	}
	return queue.Verdict{
		State: queue.Late, Cause: queue.LimitStuck,
		Summary: fmt.Sprintf("A limit has held job %.60q in %s for %s, and no job under that limit has started meanwhile; CANARYQ_MAX_WAIT is %s.",
			e.Hold.JobID, e.Snapshot.Table, text.Roughly(e.Hold.For), text.Roughly(e.MaxWait)),
		Fix: "`canaryq why " + text.Shell(e.Hold.JobID) + "` names the limit. Look at the jobs that fill it, or that come first in the group, and cancel any that hang; " +
			"or raise it: `canaryq limit list` shows its bounds. If such a wait is fine, raise CANARYQ_MAX_WAIT.",
	}
}
