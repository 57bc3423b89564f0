package operate

import (
	"crypto/sha256"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/jobs"
)

// Stored idempotency keys have this digest, so another would refuse their repeats.
func TestADigestIsThatOfTheWholeArray(t *testing.T) {
	requests := []jobs.Request{{Kind: "a", Payload: json.RawMessage(`{"html": "<b>"}`)}, {Kind: "b", Priority: 2}}
	whole := sha256.New()
	require.NoError(t, json.NewEncoder(whole).Encode(requests))
	digest, err := digestOf(requests)
	require.NoError(t, err)
	assert.Equal(t, whole.Sum(nil), digest)
}
