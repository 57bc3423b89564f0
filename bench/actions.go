package main

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/canaryq/canaryq/bench/workload"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

// billed are the events that Temporal Cloud counts as actions. Heartbeats count too, and are in no history.
var billed = []enums.EventType{
	enums.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED, enums.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED, enums.EVENT_TYPE_TIMER_STARTED,
	enums.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED, enums.EVENT_TYPE_WORKFLOW_PROPERTIES_MODIFIED,
	enums.EVENT_TYPE_START_CHILD_WORKFLOW_EXECUTION_INITIATED,
}

// actions counts the billed events in a workflow's latest run.
func (l *lab) actions(workflowID string) (actions int) {
	for all := l.client.GetWorkflowHistory(l.ctx, workflowID, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); all.HasNext(); {
		if slices.Contains(billed, must(all.Next()).GetEventType()) {
			actions++
		}
	}
	return actions
}

// queueActions counts those of a queue's workflow and its incidents.
func (l *lab) queueActions(name string) (actions int) {
	for _, run := range must(l.client.ListWorkflow(l.ctx, &workflowservice.ListWorkflowExecutionsRequest{})).GetExecutions() {
		if id := run.GetExecution().GetWorkflowId(); strings.HasPrefix(id+"/", queue.OrchestratorID(name)+"/") {
			actions += l.actions(id)
		}
	}
	return actions
}

// temporalActions runs queues in each condition side by side, for three of the loop's longest turns.
func (l *lab) temporalActions() {
	const length, most = 6 * time.Minute, 200_000
	hook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer hook.Close()
	type condition struct {
		name           string
		every          int // Seconds between two jobs, or zero.
		takes          int // Milliseconds.
		blind          bool
		backlog, limit int
		eachJob, jobs  int // Further actions that each job may cost, and how many jobs there were.

		*database
		worker        *process
		before, after int
	}
	conditions := []*condition{
		{name: "idle", limit: 3000},
		{name: "one-a-second", every: 1, limit: 3000},
		{name: "one-quick-a-minute", every: 60, limit: 3000},
		{name: "saturated", backlog: 50_000, limit: 3000},
		{name: "calm", every: 15, takes: 3000, limit: 3000, eachJob: 3},
		{name: "idle-in-an-incident", blind: true, limit: 12_000},
		{name: "one-a-second-in-an-incident", every: 1, blind: true, limit: 12_000},
	}
	for _, c := range conditions {
		s := canaryq("CANARYQ_QUEUE="+c.name, "CANARYQ_ALERT_WEBHOOK_URL="+hook.URL)
		c.database = l.loaded(s, 0, noOp)
		defer c.drop()
		c.exec(`SELECT canaryq.enqueue('work', jsonb_build_object('n', n, 'sleep_ms', 1000), $1) FROM generate_series(1, $2::integer) n`, c.name, c.backlog)
		if c.blind {
			c.exec(`SELECT canaryq.enqueue('hidden', queue => $1)`, c.name)
			c.exec(`ALTER TABLE canaryq.jobs ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON canaryq.jobs USING (kind <> 'hidden')`)
		}
		c.worker = s.start(c.database, most, defaultSlots)
	}
	sent := 0
	live := func(length time.Duration) {
		for ends := time.Now().Add(length); time.Now().Before(ends); sent++ {
			for _, c := range conditions {
				if c.every > 0 && sent%c.every == 0 {
					c.jobs++
					args := workload.Args{N: sent, SleepMS: c.takes}
					must(jobs.Enqueue(l.ctx, c.pool, jobs.Request{Queue: c.name, Kind: "work", Payload: args}))
				}
			}
			l.sleep(time.Second)
		}
	}
	live(20 * time.Second) // A start is no part of a day.
	for _, c := range conditions {
		c.before = l.queueActions(c.name)
		c.jobs = 0
	}
	live(length)
	for _, c := range conditions {
		c.after = l.queueActions(c.name)
	}
	for _, c := range conditions {
		actions := c.after - c.before + c.worker.stop().Heartbeats
		perDay := int(24 * time.Hour / length)
		l.note("Temporal actions a day, %s: %d with %d jobs, against at most %d",
			c.name, actions*perDay, c.jobs*perDay, c.limit+c.eachJob*c.jobs*perDay)
	}
}

// loopPickup times lone jobs from their enqueue to their handler, each through FetchJobs and ProcessJob.
func (l *lab) loopPickup() {
	st := l.openStream(canaryq("CANARYQ_DISPATCH=temporal"), loneJobs)
	before := l.actions(queue.OrchestratorID(queueName))
	for range loneJobs {
		st.send()
		l.sleep(300 * time.Millisecond)
	}
	actions := l.actions(queue.OrchestratorID(queueName)) - before
	pickups := st.close().Pickups
	l.note("A job through the loop starts in %.1f ms at the median, against at most 50, and in %.1f ms at p99. %d jobs cost %d actions",
		milliseconds(percentile(pickups, 50)), milliseconds(percentile(pickups, 99)), loneJobs, actions)
}
