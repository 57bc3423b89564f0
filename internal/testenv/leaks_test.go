package testenv_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
)

// A complaints is a test that records its failures.
type complaints struct {
	testing.TB

	said []string
}

func (c *complaints) Errorf(format string, args ...any) {
	c.said = append(c.said, fmt.Sprintf(format, args...))
}

func TestACommandThatPrintsAPlantedSecretFailsItsTest(t *testing.T) {
	t.Parallel()
	recorded := &complaints{TB: t}
	t.Cleanup(func() {
		require.Len(t, recorded.said, 1)
		assert.Contains(t, recorded.said[0], "gives away")
	})
	testenv.Run(recorded, nil, testenv.Secret) // An unknown command is quoted.
}
