package e2e

import (
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

const (
	goroutinesPerRun = 3
	looseGoroutines  = 8 // Connections come and go.
)

// cachedRunLimit is what `canaryq worker` gives the SDK.
func cachedRunLimit(queues int) int { return 3*queues + 16 }

// A footprint is what a worker process holds, by its metrics.
type footprint struct{ goroutines, cachedRuns int }

func footprintAt(t *testing.T, address string) footprint {
	t.Helper()
	metrics := get(t, "http://"+address+"/metrics")
	// The SDK reports its one cache under each workflow type, as it was at that type's last task.
	gauge := func(name string) (largest int) {
		for _, match := range regexp.MustCompile(`(?m)^`+name+`(?:\{.*\})? (\d+)$`).FindAllStringSubmatch(metrics, -1) {
			value, err := strconv.Atoi(match[1])
			require.NoError(t, err)
			largest = max(largest, value)
		}
		return largest
	}
	held := footprint{goroutines: gauge("go_goroutines"), cachedRuns: gauge("temporal_sticky_cache_size")}
	require.Positive(t, held.goroutines)
	return held
}

// leaksNothingSince allows for the SDK's cache of workflow runs, up to its limit.
func (f footprint) leaksNothingSince(rest footprint, queues int) bool {
	return f.cachedRuns <= cachedRunLimit(queues) && f.goroutines <= rest.goroutines+(f.cachedRuns-rest.cachedRuns)*goroutinesPerRun+looseGoroutines
}

// Nothing tells a worker that a run was terminated, or that it ended on another worker.
func TestRunsThatEndElsewhereDoNotPileUp(t *testing.T) {
	s := newSite(t)
	address := testenv.FreeAddress(t)
	s.startWorker("CANARYQ_HTTP_ADDRESS", address)
	s.awaitState(queue.Idle)
	rest := footprintAt(t, address)
	for range cachedRunLimit(1) + 2 {
		require.NoError(t, s.temporal.Client.TerminateWorkflow(t.Context(), queue.OrchestratorID(s.queue), "", "by hand"))
		require.NoError(t, s.controls.Start(t.Context()))
		s.awaitState(queue.Idle)
	}
	defer func() { t.Logf("%+v before and %+v after", rest, footprintAt(t, address)) }()
	testenv.Eventually(t, "the oldest runs are forgotten", func() bool { return footprintAt(t, address).leaksNothingSince(rest, 1) })
}
