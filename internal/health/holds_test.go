package health

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/queue"
)

func TestAWorkerThatLeavesJobsWaitingSaysWhy(t *testing.T) {
	rest := Holds{Rests: []Rest{{Kind: "mail", Until: now.Add(time.Hour)}}}
	for want, holds := range map[string]Holds{
		`handler of "mail" asked for a rest until 2030-01-01T13:00:00Z`: rest,
		"CANARYQ_PAYLOAD_MEMORY": {MemoryFull: true},
	} {
		e := provenIdle()
		e.Work.Holds = holds
		assert.Equal(t, len(holds.Rests) > 0, judgeOnce(e).Summary != "", "with none due, only a rest has jobs that wait for it")
		e.Head = []Waiting{{ID: "1"}}
		assert.Equal(t, queue.Working, judgeOnce(e).State)
		assert.Contains(t, judgeOnce(e).Summary+judgeOnce(e).Fix, want)
	}

	e := provenIdle()
	e.Work.Holds, e.Work.HandlerDownSince = rest, longAgo
	assert.Equal(t, queue.HandlerDown, judgeOnce(e).Cause)
	assert.Contains(t, judgeOnce(e).Summary, "one rest after another")

	e = provenIdle()
	e.Work.Holds.MemoryFull, e.line.since, e.line.stuckSince = true, longAgo, longAgo
	assert.Equal(t, queue.SlotsStuck, judgeOnce(e).Cause)
	assert.Contains(t, judgeOnce(e).Fix, "raise CANARYQ_PAYLOAD_MEMORY")
}
