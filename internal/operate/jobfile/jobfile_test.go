package jobfile

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/jobs"
)

func TestReadingAheadKeepsEveryLineAndItsNumber(t *testing.T) {
	t.Parallel()
	const good = 2*batchLines + 1
	ahead := make(chan batch)
	go readAhead(strings.NewReader(strings.Repeat("1\r\n\n", good)+"oops\n2\n"), jobs.Request{Kind: "k"}, ahead, nil)
	var read int
	var unread error
	for next := range ahead {
		require.NoError(t, unread, "an error ends the input")
		for _, line := range next.lines {
			require.Equal(t, 2*read+1, line.number)
			read++
		}
		unread = next.err
	}
	assert.Equal(t, good, read)
	assert.ErrorContains(t, unread, "line 8003: not valid JSON")
}
