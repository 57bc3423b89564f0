package queue

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAdviceNamesItsQueueOnce(t *testing.T) {
	t.Parallel()
	for advice, want := range map[string]string{
		"Run `canaryq accept`, or `canaryq doctor --sql`.": "Run `canaryq accept --queue mail`, or `canaryq doctor --sql --queue mail`.",
		"Run `canaryq worker --queue other`.":              "Run `canaryq worker --queue other`.",
		"Run `canaryq migrate --worker-role w`.":           "Run `canaryq migrate --worker-role w`.",
		"canaryq pauses; see `canaryq.jobs`.":              "canaryq pauses; see `canaryq.jobs`.",
	} {
		assert.Equal(t, want, Address(advice, "mail"))
		assert.Equal(t, want, Address(want, "mail"))
	}
}
