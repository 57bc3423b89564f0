package sandbox

import (
	"context"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/converter"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
)

const (
	firstJobs  = 200
	laterJobs  = 50
	doomedJobs = 20
)

func (d *demo) story(ctx context.Context) []step {
	var status starter.Status
	var alerted alert
	var processed string
	is := func(state starter.State) bool {
		var err error
		status, err = d.queue.Status(ctx)
		return err == nil && status.State == state
	}
	allDone := func(want int64) func() bool {
		return func() bool {
			var done int64
			err := d.admin.QueryRow(ctx, `SELECT count(*) FROM canaryq.jobs WHERE state = 'done' AND kind = 'email'`).Scan(&done)
			return err == nil && done == want && d.ran.Load() == want
		}
	}
	enqueue := func(n int) string {
		return fmt.Sprintf("SELECT canaryq.enqueue('email', jsonb_build_object('user', n)) FROM generate_series(1, %d) n;", n)
	}
	return []step{{
		title: "The queue is idle, and can prove it.",
		until: func() bool { return is(starter.Idle) },
		saw: func(time.Duration) string {
			return fmt.Sprintf("The state is %s: role %s sees the canary in %s, and %d jobs are hidden.",
				status.State, status.Role, status.Table, status.Counts.Hidden)
		},
	}, {
		title: "An agent's job is slow, so the queue's workflow fetches and processes it.",
		sql:   func() string { return `SELECT canaryq.enqueue('summarise', '{"ticket": 7}');` },
		until: func() bool {
			processed = d.processed(ctx)
			return processed != ""
		},
		saw: func(time.Duration) string { return "Temporal's web UI reads: ProcessJob: " + processed },
	}, {
		title: "Quick jobs, and many, run directly.",
		sql:   func() string { return enqueue(firstJobs) },
		until: allDone(firstJobs),
		saw: func(after time.Duration) string {
			return fmt.Sprintf("%d jobs ran and were done after %s.", d.ran.Load(), after)
		},
	}, {
		title: "A per-user policy lands while jobs pile up. The worker's query now returns no rows and no error.",
		sql: func() string {
			return "ALTER TABLE canaryq.jobs ENABLE ROW LEVEL SECURITY;\n" +
				"CREATE POLICY per_user ON canaryq.jobs USING (payload->>'user' = current_setting('request.jwt.claim.sub', true));\n" +
				enqueue(laterJobs)
		},
		until: d.received("", &alerted),
		saw: func(after time.Duration) string {
			return fmt.Sprintf("After %s the first tier, a stand-in for Slack, is told:\n%s", after, alerted.Text)
		},
	}, {
		title: "Nobody acknowledges, so the alert escalates.",
		until: func() bool {
			return d.received("firing", &alerted)() && is(starter.Blind) && status.Counts.Hidden == laterJobs
		},
		saw: func(after time.Duration) string {
			return fmt.Sprintf("After another %s tier %d, a webhook, gets status %q and state %q. %d jobs are hidden.",
				after, alerted.Tier, alerted.Status, alerted.State, status.Counts.Hidden)
		},
	}, {
		title: "The fix from the alert is applied, and the backlog drains.",
		sql:   func() string { _, statements, _ := strings.Cut(alerted.Fix, "\n"); return statements },
		until: allDone(firstJobs + laterJobs),
		saw: func(after time.Duration) string {
			return fmt.Sprintf("After %s all %d jobs are done, each run once.", after, d.ran.Load())
		},
	}, {
		title: "The queue stays healthy for ten seconds, and the alert resolves.",
		until: func() bool { return d.received("resolved", &alerted)() && is(starter.Idle) },
		saw: func(after time.Duration) string {
			return fmt.Sprintf("After %s the webhook gets status %q. The state is %s.", after, alerted.Status, status.State)
		},
	}, {
		title: "A deploy breaks the handler. The worker sees and runs every job, and each one fails.",
		do:    func() { d.broken.Store(true) },
		sql:   func() string { return enqueue(doomedJobs) },
		until: func() bool { return is(queue.Failing) && d.slackSays("is failing", &alerted) },
		saw: func(after time.Duration) string {
			return fmt.Sprintf("After %s the first tier is told:\n%s", after, alerted.Text)
		},
	}, {
		title: "The deploy is rolled back, and the retries succeed.",
		do:    func() { d.broken.Store(false) },
		until: func() bool { return allDone(firstJobs+laterJobs+doomedJobs)() && is(starter.Idle) },
		saw: func(after time.Duration) string {
			return fmt.Sprintf("After %s all %d jobs are done. The state is %s.", after, d.ran.Load(), status.State)
		},
	}}
}

// processed returns what the workflow's history says of the first job that a ProcessJob has ended.
func (d *demo) processed(ctx context.Context) string {
	events := d.temporal.GetWorkflowHistory(ctx, queue.OrchestratorID("default"), "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	var result activities.ProcessJobResult
	for events.HasNext() && result.Summary == "" {
		event, err := events.Next()
		if err != nil {
			break
		}
		// Other steps' results have no summary.
		_ = converter.GetDefaultDataConverter().FromPayloads(event.GetActivityTaskCompletedEventAttributes().GetResult(), &result)
	}
	return result.Summary
}
