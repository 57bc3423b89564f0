package e2e

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/starter"
)

var queueCount = flag.Int("queues", 12, "how many queues the worker of TestOneWorkerHoldsManyQueues has")

func TestOneWorkerHoldsManyQueues(t *testing.T) {
	t.Parallel()
	temporal := testenv.Temporal(t)
	if *queueCount > 50 {
		temporal = testenv.NewTemporal(t) // It has the server's default rate limits.
	}
	s := siteOn(t, testenv.NewDatabase(t), temporal)
	names := make([]string, *queueCount)
	for i := range names {
		names[i] = fmt.Sprint(s.queue, "-", i)
	}
	s.Exec(t, `SELECT canaryq.enqueue('mail', queue => name) FROM unnest($1::text[]) name`, names)
	s.startWorker("CANARYQ_QUEUE", strings.Join(names, ","))

	began := time.Now()
	for _, name := range names {
		s.awaitJobs(1, "state = 'done' AND queue = '"+name+"'")
	}
	t.Logf("each queue's first job was done after %s", time.Since(began).Round(time.Second))
	for _, name := range names {
		testenv.Eventually(t, name+" is healthy", func() bool {
			status, err := starter.New(temporal.Client, name).Status(t.Context())
			return err == nil && status.Healthy()
		})
	}
	t.Logf("each queue's workflow was healthy after %s", time.Since(began).Round(time.Second))
	s.assertRanOnce(len(names))
	assert.Empty(t, s.received())
}
