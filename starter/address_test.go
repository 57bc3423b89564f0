package starter_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/starter"
)

func TestAnAddressThatIsAURLIsRefusedUnquoted(t *testing.T) {
	for _, address := range []string{"u:planted@127.0.0.1:1", "HTTPS://127.0.0.1:1/planted", `"127.0.0.1:1"`} {
		t.Setenv("TEMPORAL_ADDRESS", address)
		_, err := starter.OptionsFromEnv()
		require.ErrorContains(t, err, "HOST:PORT", address)
		assert.NotContains(t, err.Error(), "planted")
	}
	for _, address := range []string{"127.0.0.1:1", "[::1]:1", "dns:///localhost:1"} {
		t.Setenv("TEMPORAL_ADDRESS", address)
		_, err := starter.OptionsFromEnv()
		assert.NoError(t, err, address)
	}
}
