package sandbox

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/devstack"
)

func TestASecondStackLeavesTheFirstOnesTemporalAlone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first, err := devstack.StartPostgres(t.Context(), devstack.Server{Dir: filepath.Join(dir, "postgres")})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, first.Stop()) })
	log := filepath.Join(dir, "temporal", "temporal.log")
	require.NoError(t, os.Mkdir(filepath.Dir(log), 0o700))
	require.NoError(t, os.WriteFile(log, []byte("the first one's"), 0o600))

	err = withStack(t.Context(), dir, devstack.Server{}, devstack.Server{}, func(*stack) error { return nil })

	require.ErrorContains(t, err, "another PostgreSQL is running")
	kept, err := os.ReadFile(log)
	require.NoError(t, err)
	assert.Equal(t, "the first one's", string(kept))
}
