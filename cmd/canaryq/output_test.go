package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
)

func TestWithJSONAnErrorIsJSONToo(t *testing.T) {
	t.Parallel()
	for call, code := range map[string]int{
		"jobs list --json": exitFailure, "doctor --json": exitFailure, "mappings list --json": exitFailure,
		"why --json": exitWrongCall, "limit set --json": exitWrongCall, "queues --nope --json": exitWrongCall,
	} {
		result := testenv.Run(t, testenv.Env{"CANARYQ_DATABASE_URL": "postgres://" + testenv.FreeAddress(t)}, strings.Fields(call)...)
		assert.Equal(t, code, result.Code, call)
		var printed struct{ Error string }
		require.NoError(t, json.Unmarshal([]byte(result.Stdout), &printed), call)
		assert.NotEmpty(t, printed.Error, call)
		assert.Contains(t, result.Stderr, printed.Error, call)
	}
	assert.Empty(t, testenv.Run(t, nil, "limit", "set").Stdout)
}
