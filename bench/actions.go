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
		name            string
		trickles, blind bool
		backlog, limit  int

		*database
		worker        *process
		before, after int
	}
	conditions := []*condition{
		{name: "idle", limit: 6000}, {name: "one-a-second", trickles: true, limit: 6000}, {name: "saturated", backlog: 50_000, limit: 6000},
		{name: "idle-in-an-incident", blind: true, limit: 12_000}, {name: "one-a-second-in-an-incident", trickles: true, blind: true, limit: 12_000},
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
				if c.trickles {
					must(jobs.Enqueue(l.ctx, c.pool, jobs.Request{Queue: c.name, Kind: "work", Payload: workload.Args{N: sent}}))
				}
			}
			l.sleep(time.Second)
		}
	}
	live(20 * time.Second) // A start is no part of a day.
	for _, c := range conditions {
		c.before = l.queueActions(c.name)
	}
	live(length)
	for _, c := range conditions {
		c.after = l.queueActions(c.name)
	}
	for _, c := range conditions {
		actions := c.after - c.before + c.worker.stop().Heartbeats
		l.note("Temporal actions a day, %s: %d, against at most %d", c.name, actions*int(24*time.Hour/length), c.limit)
	}
}
