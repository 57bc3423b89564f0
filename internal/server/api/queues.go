package api

import (
	"cmp"
	"context"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/canaryq/canaryq/internal/health/explain"
	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/server/access"
	"github.com/canaryq/canaryq/queue"
)

// QueuePath names a queue.
type QueuePath struct {
	Name string `path:"name"`
}

// Queue is a queue's entry in the list, with the counts and the incident that `canaryq status` has.
type Queue struct {
	explain.Overview
	Unfinished queue.Counts            `json:"counts"`
	Incident   *queue.IncidentProgress `json:"incident,omitempty"`
}

// Acknowledgement says who is dealing with an incident.
type Acknowledgement struct {
	By       string `json:"by,omitempty" maxLength:"100"`
	Incident string `json:"incident,omitempty" doc:"The incident's key. If it has ended, no other is acknowledged."`
}

type ackInput struct {
	QueuePath
	Body *Acknowledgement
}

type scheduleInput struct {
	QueuePath
	Schedule string `path:"schedule"`
}

// ScheduleRun says whether a job was added. None is while an unfinished job has its key.
type ScheduleRun struct {
	Enqueued int `json:"enqueued"`
}

func (a *api) queueRoutes() {
	route(a, a.operation(access.Look, "list-queues", "GET /v1/queues", "List every queue that has jobs, a mapping or a worker", ""),
		func(ctx context.Context, _ *struct{}) ([]explain.Overview, error) {
			return explain.Queues(ctx, a.DB)
		})
	route(a, a.operation(access.Look, "get-queue", "GET /v1/queues/{name}", "Say what state a queue is in, and why", ""), a.getQueue)

	order := func(action queue.Action, summary string) huma.Operation {
		return a.operation(access.Change, string(action), "POST /v1/queues/{name}/"+string(action), summary,
			"It answers once the order has taken effect.")
	}
	for action, summary := range map[queue.Action]string{
		queue.ActionPause:  "Claim no jobs, and go on checking the queue",
		queue.ActionResume: "End a pause",
		queue.ActionWake:   "Look for jobs and check the queue now",
	} {
		route(a, order(action, summary), func(ctx context.Context, path *QueuePath) (queue.Status, error) {
			return a.Order(ctx, path.Name, queue.Control{Action: action})
		})
	}
	route(a, order(queue.ActionAck, "Acknowledge the open incident, which stops its escalation"),
		func(ctx context.Context, input *ackInput) (queue.Status, error) {
			ack := cmp.Or(input.Body, &Acknowledgement{})
			by := cmp.Or(strings.TrimSpace(ack.By), "the API")
			return a.Order(ctx, input.Name, queue.Control{Action: queue.ActionAck, By: by, Incident: ack.Incident})
		})
	route(a, a.operation(access.Change, "run-schedule", "POST /v1/queues/{name}/schedules/{schedule}/run",
		"Enqueue a recurring job now", ""),
		func(ctx context.Context, input *scheduleInput) (ScheduleRun, error) {
			added, err := a.RunSchedule(ctx, input.Name, input.Schedule)
			return ScheduleRun{added}, err
		})
}

// getQueue asks only PostgreSQL, so polling it costs nothing in Temporal and works without it.
func (a *api) getQueue(ctx context.Context, path *QueuePath) (Queue, error) {
	if err := a.CheckQueue(ctx, path.Name); err != nil {
		return Queue{}, err
	}
	overview, err := explain.Queue(ctx, a.DB, path.Name)
	if err != nil {
		return Queue{}, err
	}
	status, err := operate.StoredStatus(ctx, a.DB, path.Name)
	return Queue{Overview: overview, Unfinished: overview.Counts, Incident: status.Incident}, err
}
