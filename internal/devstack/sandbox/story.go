package sandbox

import (
	"fmt"
	"strings"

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

func (d *demo) play() {
	d.step("The queue is idle, and can prove it.")
	status := d.awaitState(queue.Idle, 0)
	d.say("The state is %s: role %s sees the canary in %s, and %d jobs are hidden.",
		status.State, status.Role, status.Table, status.Counts.Hidden)

	d.step("An agent's job is slow, so the queue's workflow fetches and processes it.")
	d.run(`SELECT canaryq.enqueue('summarise', '{"ticket": 7}');`)
	d.say("Temporal's web UI reads: ProcessJob: %s", d.awaitProcessed())

	d.step("Quick jobs, and many, run directly.")
	d.run(enqueue(firstJobs))
	d.awaitDone(firstJobs)
	d.say("%d jobs ran and were done after %s.", d.ran.Load(), d.took())

	d.step("A per-user policy lands while jobs pile up. The worker's query now returns no rows and no error.")
	d.run("ALTER TABLE canaryq.jobs ENABLE ROW LEVEL SECURITY;\n" +
		"CREATE POLICY per_user ON canaryq.jobs USING (payload->>'user' = current_setting('request.jwt.claim.sub', true));\n" +
		enqueue(laterJobs))
	alerted := d.awaitAlert("is blind")
	d.say("After %s the first tier, a stand-in for Slack, is told:\n%s", d.took(), alerted.Text)

	d.step("Nobody acknowledges, so the alert escalates.")
	alerted = d.awaitAlert(`"firing"`)
	status = d.awaitState(queue.Blind, laterJobs)
	d.say("After another %s tier %d, a webhook, gets status %q and state %q. %d jobs are hidden.",
		d.took(), alerted.Tier, alerted.Status, alerted.State, status.Counts.Hidden)

	d.step("The fix from the alert is applied, and the backlog drains.")
	_, statements, _ := strings.Cut(alerted.Fix, "\n")
	d.run(statements)
	d.awaitDone(firstJobs + laterJobs)
	d.say("After %s all %d jobs are done, each run once.", d.took(), d.ran.Load())

	d.step("The queue stays healthy for ten seconds, and the alert resolves.")
	alerted = d.awaitAlert(`"resolved"`)
	status = d.awaitState(queue.Idle, 0)
	d.say("After %s the webhook gets status %q. The state is %s.", d.took(), alerted.Status, status.State)

	d.step("A deploy breaks the handler. The worker sees and runs every job, and each one fails.")
	d.broken.Store(true)
	d.run(enqueue(doomedJobs))
	d.awaitState(queue.Failing, 0)
	alerted = d.awaitAlert("is failing")
	d.say("After %s the first tier is told:\n%s", d.took(), alerted.Text)

	d.step("The deploy is rolled back, and the retries succeed.")
	d.broken.Store(false)
	d.awaitDone(firstJobs + laterJobs + doomedJobs)
	status = d.awaitState(queue.Idle, 0)
	d.say("After %s all %d jobs are done. The state is %s.", d.took(), d.ran.Load(), status.State)
}

func enqueue(n int) string {
	return fmt.Sprintf("SELECT canaryq.enqueue('email', jsonb_build_object('user', n)) FROM generate_series(1, %d) n;", n)
}

func (d *demo) awaitState(state queue.State, hidden int) (status starter.Status) {
	d.await(func() bool {
		var err error
		status, err = starter.New(d.temporal, "default").Status(d.ctx)
		return err == nil && status.State == state && status.Counts.Hidden == hidden
	})
	return status
}

func (d *demo) awaitDone(want int64) {
	d.await(func() bool {
		var done int64
		err := d.admin.QueryRow(d.ctx, `SELECT count(*) FROM canaryq.jobs WHERE state = 'done' AND kind = 'email'`).Scan(&done)
		return err == nil && done == want && d.ran.Load() == want
	})
}

// awaitProcessed returns what the workflow's history says of the first job that a ProcessJob has ended.
func (d *demo) awaitProcessed() string {
	id := queue.OrchestratorID("default")
	var result activities.ProcessJobResult
	d.await(func() bool {
		events := d.temporal.GetWorkflowHistory(d.ctx, id, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
		for events.HasNext() && result.Summary == "" {
			event, err := events.Next()
			if err != nil {
				break
			}
			// Other steps' results have no summary.
			_ = converter.GetDefaultDataConverter().FromPayloads(event.GetActivityTaskCompletedEventAttributes().GetResult(), &result)
		}
		return result.Summary != ""
	})
	return result.Summary
}
