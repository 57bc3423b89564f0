package supervisor

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
)

func TestAWarningThatAnOrderEndsDoesNotClaimAWorker(t *testing.T) {
	t.Parallel()
	workers := []string{"w1"}
	for want, settings := range map[string]queues.Settings{
		"has a worker again":  {Workers: workers},
		"still has no worker": {},
		"is paused":           {Paused: true},
		"is stopped":          {Workers: workers, Stop: &queues.Stop{Cause: queue.StopAsked}},
	} {
		assert.Contains(t, whyAttended(settings), want)
	}
}
