package supervisor

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/queue"
)

func TestNoTableIsTheQueuesUntilItIsRemembered(t *testing.T) {
	t.Parallel()
	var none queue.Identity
	original := queue.Identity{Database: "a", Table: "jobs", TableOID: 1}
	replaced := queue.Identity{Database: "a", Table: "jobs", TableOID: 2}
	copied := queue.Identity{Database: "b", Table: "jobs", TableOID: 1}
	adopted := queue.Identity{Database: "a", Table: "tasks", TableOID: 3}
	for name, c := range map[string]struct {
		workflow, registered, found queue.Identity
		admitted, mayRegister       bool
	}{
		"a first start":                      {none, none, original, false, false},
		"the workflow remembers it":          {original, none, original, true, true},
		"the workflow was lost":              {none, original, original, true, true},
		"a replaced table":                   {original, original, replaced, false, false},
		"a replaced table, with no workflow": {none, original, replaced, false, false},
		"a copy, with no workflow":           {none, original, copied, false, false},
		"the database that was left":         {copied, original, original, false, false},
		"an accepted move":                   {copied, original, copied, true, true},
		"a new mapping":                      {original, original, adopted, false, true},
		"a new mapping, once registered":     {original, adopted, adopted, true, true},
	} {
		known := identities{workflow: c.workflow, registered: c.registered}
		assert.Equal(t, c.admitted, known.expected(c.found) == c.found, name)
		assert.Equal(t, c.mayRegister, known.vouchFor(c.found), name)
	}
	assert.True(t, identities{loaded: true, read: true}.vouchFor(original), "a first start, once both have been asked")
}

func TestAFreshCheckNeverChangesTheNewsInAStatus(t *testing.T) {
	t.Parallel()
	earlier, later := time.Unix(1, 0), time.Unix(2, 0)
	working := queue.Verdict{State: queue.Working, Worker: "a", CheckedAt: later}
	idle := queue.Verdict{State: queue.Idle, Worker: "b", CheckedAt: earlier}
	assert.Equal(t, working, freshen(queue.Status{Verdict: idle}, working).Verdict)
	for _, kept := range []queue.Verdict{
		{State: queue.Blind, Worker: "b", CheckedAt: earlier}, {State: queue.Paused, Worker: "b", CheckedAt: later.Add(time.Second)},
	} {
		assert.Equal(t, kept, freshen(queue.Status{Verdict: kept}, working).Verdict)
	}
}
