package alert

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/queue"
)

func second(n int) time.Time { return scriptStart.Add(time.Duration(n) * time.Second) }

func TestOnlyTenSecondsOfEveryWorkersHealthResolve(t *testing.T) {
	t.Parallel()
	unknown := queue.Verdict{State: queue.Unverified, Cause: queue.Unchecked, InGrace: true}
	var r Record
	r.Observe(unknown, nil, second(0))
	r.Observe(verdictIdle, []queue.Verdict{verdictBlind}, second(0))
	require.Empty(t, r.Incidents, "neither doubt nor hearsay opens one")

	r.Observe(verdictBlind, nil, second(1))
	r.Observe(verdictIdle, nil, second(2))
	r.Observe(unknown, nil, second(11))
	r.Observe(unknown, nil, second(100))
	r.Observe(verdictIdle, []queue.Verdict{unknown}, second(200))
	r.Observe(verdictIdle, nil, second(300))
	r.Observe(verdictIdle, nil, second(309))
	require.NotNil(t, r.Open())
	r.Observe(verdictIdle, nil, second(310))
	assert.Equal(t, "The queue is healthy again.", r.Latest().Resolution())
	assert.Equal(t, []Cause{{queue.Blind, queue.JobsHidden, second(1)}}, r.Latest().Account("mail").Causes)
}

func TestAResolutionSaysWhetherTheQueueRecoveredOrWasPaused(t *testing.T) {
	t.Parallel()
	for state, want := range map[queue.State]string{queue.Paused: "The queue is paused", queue.Working: "a job has succeeded"} {
		var r Record
		r.Observe(queue.Verdict{State: queue.Failing}, nil, second(0))
		r.Observe(queue.Verdict{State: state}, nil, second(1))
		r.Observe(queue.Verdict{State: state}, nil, second(11))
		assert.Contains(t, r.Latest().Resolution(), want)
	}
}

func TestTheCauseDoesNotHopBetweenWorkersInEqualTrouble(t *testing.T) {
	t.Parallel()
	down := queue.Verdict{State: queue.Stalled, Cause: queue.HandlerDown}
	locked := queue.Verdict{State: queue.Stalled, Cause: queue.RowsLocked}
	var r Record
	r.Observe(down, nil, second(0))
	r.Observe(locked, []queue.Verdict{down}, second(1))
	assert.Len(t, r.Latest().Events, 1)
}

func TestWorkersThatAreCutOffDeriveTheSameNewKey(t *testing.T) {
	t.Parallel()
	shared := Record{Subject: Subject{Queue: "mail"}, Installation: "a"}
	keyOf := func(r Record, at int) string {
		r = r.Clone()
		r.Trouble(verdictDenied, second(at))
		return r.Open().Key
	}
	first := keyOf(shared, 1)
	assert.Equal(t, first, keyOf(shared, 2))
	other := shared.Clone()
	other.Trouble(verdictBlind, second(1))
	assert.Equal(t, first, other.Open().Key, "whatever each finds wrong")
	assert.NotEqual(t, first, keyOf(Record{Subject: shared.Subject, Installation: "b"}, 1))
	assert.NotEqual(t, first, keyOf(Record{Subject: shared.Subject}, 1))

	shared.Trouble(verdictDenied, second(9))
	shared.Stop(second(10))
	assert.NotEqual(t, first, keyOf(shared, 0), "also on a clock that is behind")
	assert.Equal(t, keyOf(shared, 0), keyOf(shared, 20))
}

func TestCopiesJoinAlikeInAnyOrderAndStaySmall(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	policy := policyOf(t, "0s:slack,1m:alertmanager", "")
	var origin Record
	origin.Trouble(verdictBlind, second(0))
	copies := []Record{origin.Clone(), origin.Clone(), origin.Clone()}
	for n := 1; n < 2000; n++ {
		r := &copies[random.IntN(3)]
		now := second(n * 10)
		incident := &r.Incidents[0]
		plan := incident.Plan(policy, now)
		switch random.IntN(4) {
		case 0:
			r.Trouble([]queue.Verdict{verdictBlind, verdictDenied, verdictWarning}[random.IntN(3)], now)
		case 1:
			r.Merge(copies[random.IntN(3)])
		default:
			if len(plan) > 0 {
				incident.Finish(incident.Begin("mail", plan[0], now), []error{nil, errChannelDown}[random.IntN(2)], now)
			}
		}
	}
	var forward, backward Record
	for n := range copies {
		forward.Merge(copies[n])
		backward.Merge(copies[2-n])
	}
	assert.Equal(t, forward, backward)
	assert.Len(t, forward.Latest().Recipients(), 2)
	assert.Len(t, forward.Latest().Events, 9, "three causes, each channel's alert and update, a reminder and a refresh")
}

func TestTemporalsReturnIsARecoveryAlsoUnderAPause(t *testing.T) {
	t.Parallel()
	var r Record
	r.Observe(queue.Verdict{State: queue.Unreachable, Cause: queue.NoTemporal}, nil, second(0))
	r.Observe(queue.Verdict{State: queue.Paused}, nil, second(1))
	r.Observe(queue.Verdict{State: queue.Paused}, nil, second(11))
	assert.Equal(t, "The queue is healthy again.", r.Latest().Resolution())
}

func TestAnAcknowledgementCallsOffNoTierThatWasDueAtOnce(t *testing.T) {
	t.Parallel()
	policy := Policy{Tiers: []Tier{{0, []Name{Slack}}, {time.Minute, []Name{PagerDuty}}}}
	var r Record
	r.Trouble(verdictBlind, second(0))
	r.Open().Acknowledge("Kim", second(1))
	plan := r.Open().Plan(policy, second(2))
	require.Len(t, plan, 1)
	assert.Equal(t, Slack, plan[0].Channel)
}
