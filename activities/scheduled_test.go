package activities

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
)

func TestAWorkerThatIsNotAdmittedLeavesATickToAnother(t *testing.T) {
	t.Parallel()
	ticks := &Ticks{Admitted: func() bool { return false }}
	env := new(testsuite.WorkflowTestSuite).NewTestActivityEnvironment()
	env.RegisterActivity(ticks)
	_, err := env.ExecuteActivity(ticks.EnqueueScheduled, EnqueueScheduledInput{Schedule: "s", Tick: "t"})
	var refusal *temporal.ApplicationError
	require.ErrorAs(t, err, &refusal)
	assert.Contains(t, refusal.Message(), "wrong database")
	assert.False(t, refusal.NonRetryable())
}
