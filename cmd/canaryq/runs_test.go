package main

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/testenv"
)

// refuses returns a failing command's error.
func (i installation) refuses(role string, code int, args ...string) string {
	i.t.Helper()
	result := runAs(i.t, i.URL(role), args...)
	assert.Equal(i.t, code, result.Code, "%v: %s%s", args, result.Stdout, result.Stderr)
	return result.Stderr
}

// deliver claims the default queue's next job, as a worker would.
func (i installation) deliver() (journal jobctx.Journal, end func(store.Ending, string)) {
	i.t.Helper()
	table := queues.Table(testenv.Open(i.t, i.URL(i.worker)), queues.Settings{Name: "default"})
	require.NoError(i.t, table.Promote(i.t.Context()))
	claimed, err := table.Claim(i.t.Context(), store.ClaimRequest{Limit: 1, Lease: time.Minute})
	require.NoError(i.t, err)
	require.Len(i.t, claimed, 1)
	job := claimed[0]
	return table.Journal(jobctx.Holder{Queue: "default", ID: job.Job.ID, Token: job.Token}, time.Minute), func(ending store.Ending, why string) {
		written := table.Finish(i.t.Context(), []store.Outcome{{Lease: job.Lease(), Ending: ending, Why: why}})
		require.Equal(i.t, store.Recorded, written[0].Status)
	}
}

func TestARunIsShownSignalledFollowedAndRunAgain(t *testing.T) {
	i := newInstallation(t)
	ctx := t.Context()
	id := strings.TrimSpace(i.run(i.producer, 0, "enqueue agent"))
	long := `"` + strings.Repeat("é", 500) + `"`
	journal, end := i.deliver()
	_, err := journal.Save(ctx, jobctx.Step{Name: "plan\x1b[2J", Output: json.RawMessage(long)})
	require.NoError(t, err)
	_, err = journal.Add(ctx, jobctx.Log, []string{jobctx.LogLine{Level: "warn", Message: "first\x1b[2J\nsecond"}.Encode()})
	require.NoError(t, err)
	_, err = journal.Await(ctx, jobctx.Wait{Name: "ok", For: jobctx.ForSignal, Subject: "approval"})
	require.NoError(t, err)
	end(store.Suspended, "suspended")

	shown := i.run(i.worker, 0, "jobs show "+id)
	assert.Regexp(t, `plan\\x1b\[2J .*"é{30,50}…\nok .* waits for the signal "approval"\n\nDELIVERY.*\n1 .* suspended\n`, shown)
	assert.Contains(t, i.run(i.worker, 0, "jobs list"), "waiting")
	assert.Contains(t, i.run(i.worker, 0, "why "+id), "`canaryq signal --queue default "+id+" NAME`")
	following := testenv.Start(t, testenv.Env{"CANARYQ_DATABASE_URL": i.URL(i.worker)}, "jobs", "logs", id, "--follow")
	testenv.Eventually(t, "the first line is printed", func() bool { return strings.Contains(following.Output(), "second") })

	assert.Contains(t, i.refuses(i.producer, 1, "signal", id, "approval", "-q", "tasks"), "is on queue default")
	assert.Contains(t, i.refuses(i.worker, 2, "signal", id, "approval", "{"), "not valid JSON")
	assert.Contains(t, i.refuses(i.worker, 2, "signal", id, " "), "1 to 200 bytes")
	assert.Contains(t, i.refuses(i.worker, 1, "signal", "999", "approval"), "there is no job 999")
	assert.JSONEq(t, `{"id": "`+id+`", "signal": "approval"}`, i.run(i.producer, 0, "signal "+id+` approval {"by":"Kim"} --json`))

	journal, end = i.deliver()
	full, err := journal.Add(ctx, jobctx.Log, slices.Repeat([]string{jobctx.LogLine{Message: strings.Repeat("x", jobctx.MaxMessage)}.Encode()}, 260))
	require.NoError(t, err)
	require.True(t, full)
	end(store.Done, "")
	require.Zero(t, following.Wait(t))
	assert.Regexp(t, `^\S+Z  #1  warn   first\\x1b\[2J\n +second\n\S+Z  #2  info   x`, following.Output()[:200])
	assert.Equal(t, 1, strings.Count(following.Output(), "second"))
	assert.Contains(t, following.Output(), "reached their cap")
	assert.Contains(t, i.refuses(i.worker, 1, "signal", id, "approval"), "it is done")

	var logs admin.Logs
	require.NoError(t, json.Unmarshal([]byte(i.run(i.worker, 0, "jobs logs --json "+id)), &logs))
	assert.True(t, logs.Capped && logs.Finished)
	assert.Equal(t, "first\x1b[2J\nsecond", logs.Lines[0].Message)

	assert.Contains(t, i.refuses(i.worker, 2, "jobs", "rerun", id, "--from", "nope"), `no step "nope"`)
	assert.Contains(t, i.refuses(i.worker, 2, "jobs", "rerun", id, "--from", ""), "--from is empty")
	var rerun admin.Record
	require.NoError(t, json.Unmarshal([]byte(i.run(i.owner, 0, "jobs show --json "+i.run(i.worker, 0, "jobs rerun --from ok "+id))), &rerun))
	require.Len(t, rerun.Steps, 1)
	assert.Equal(t, long, string(rerun.Steps[0].Output))
}

func TestBudgetsAreSetListedAndRemoved(t *testing.T) {
	i := newInstallation(t)
	assert.JSONEq(t, `[]`, i.run(i.worker, 0, "budget list --json"))
	for _, rate := range []string{"", "0/m", "5", "1.5/s", "5/1ms", "9999999999/s", "5/400d"} {
		refusal := i.refuses(i.worker, 2, "budget", "set", "tokens", "--rate", rate)
		assert.Regexp(t, "units|needs --rate", refusal)
		assert.NotContains(t, refusal, "job")
	}
	assert.Contains(t, i.refuses(i.worker, 2, "budget", "set", " ", "--rate", "5/m"), "1 to 200 bytes")

	i.run(i.worker, 0, "budget set tokens --rate 5000/M -q a,b")
	assert.Regexp(t, `tokens +5000/m +5000 +0 +0`, i.run(i.worker, 0, "budget list"))
	assert.JSONEq(t, `{"name": "tokens", "rate": "100/d", "available": 100, "waiters": 0, "wanted": 0}`,
		i.run(i.worker, 0, "budget set tokens --rate 100/day --json"))
	i.run(i.worker, 0, "budget remove tokens")
	assert.Contains(t, i.refuses(i.worker, 1, "budget", "remove", "tokens"), `there is no budget "tokens"`)
}
