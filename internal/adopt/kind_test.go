package adopt_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/adopt"
)

func TestSendingTheWholeRowKeepsTheKind(t *testing.T) {
	f := setup(t)
	f.migrate(t)
	wholeRow := adopt.Options{Columns: columns{adopt.Payload: adopt.None}}
	for input, kind := range map[string]string{"params jsonb NOT NULL": "format", "pages integer": ""} {
		f.create(t, `CREATE TABLE jobs (id serial PRIMARY KEY, format text NOT NULL, `+input+`,
			status text NOT NULL DEFAULT 'pending' CHECK (status IN ('pending', 'running', 'done', 'failed')))`)
		assert.Equal(t, kind, f.plan(t, adopt.Options{}).Mapping.Kind, input)
		assert.Equal(t, kind, f.plan(t, wholeRow).Mapping.Kind, input)
	}
}
