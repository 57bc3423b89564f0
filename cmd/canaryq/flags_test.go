package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
)

// Each would otherwise do something that was not meant. No database is set, so none is reached.
func TestAFlagThatAnUnsetVariableLeftEmptyIsAWrongCall(t *testing.T) {
	t.Parallel()
	for _, call := range []string{
		"enqueue mail --file", "enqueue mail --after", "enqueue mail --run-at", "enqueue mail --expires-at", "pause --queue",
		"jobs cancel --all --kind", "limit remove --kind", "adopt mails --where", "adopt mails --due", "adopt --file", "doctor --role",
	} {
		words := strings.Fields(call)
		result := testenv.Run(t, testenv.Env{"TEMPORAL_ADDRESS": testenv.FreeAddress(t)}, append(words, "")...)
		assert.Equal(t, exitWrongCall, result.Code, call)
		assert.Contains(t, result.Stderr, words[len(words)-1], call)
	}
}

func TestEveryDurationFlagTakesDays(t *testing.T) {
	for _, call := range []string{"enqueue --delay", "enqueue --timeout", "schedule add --timeout"} {
		command, flag, err := rootCommand().Find(strings.Fields(call))
		require.NoError(t, err)
		require.NoError(t, command.ParseFlags(append(flag, "2d")), call)
		assert.Equal(t, "48h0m0s", command.Flag(strings.TrimPrefix(flag[0], "--")).Value.String(), call)
	}
}
