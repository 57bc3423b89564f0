package workflows

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/queue"
)

func TestDetailsKeepUsersTextAsText(t *testing.T) {
	t.Parallel()
	assert.Equal(t, "**idle**", details(queue.Verdict{State: queue.Idle}))
	assert.Equal(t, "**blind** (jobs\\_hidden): Policy \\<b\\>!\\[x\\](y)\\\\n# z hides jobs.\n\n"+
		"**Fix**\n\n    Run:\n    ```\n    DROP POLICY \"*\";\n\n"+
		"10000+ due, 0 running, 3 hidden · role \\*app\\* · table canaryq.jobs",
		details(queue.Verdict{
			State: queue.Blind, Cause: queue.JobsHidden, Summary: "Policy <b>![x](y)\n# z hides jobs.",
			Fix: "Run:\n```\nDROP POLICY \"*\";", Role: "*app*", Table: "canaryq.jobs",
			Counts: queue.Counts{Due: queue.CountLimit, Hidden: 3},
		}))
}
