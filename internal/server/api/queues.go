package api

import (
	"cmp"
	"context"
	"net/http"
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
	tags := []string{"queues"}
	route(a, access.Look, huma.Operation{
		OperationID: "list-queues", Method: http.MethodGet, Path: "/v1/queues", Tags: tags, Summary: "List every queue that has jobs, a mapping or a worker",
	}, func(ctx context.Context, _ *struct{}) (*reply[[]explain.Overview], error) {
		overviews, err := explain.Queues(ctx, a.Service.DB)
		return &reply[[]explain.Overview]{overviews}, err
	})
	route(a, access.Look, huma.Operation{
		OperationID: "get-queue", Method: http.MethodGet, Path: "/v1/queues/{name}", Tags: tags, Summary: "Say what state a queue is in, and why",
	}, a.getQueue)

	order := func(action queue.Action, summary string) huma.Operation {
		return huma.Operation{
			OperationID: string(action), Method: http.MethodPost, Path: "/v1/queues/{name}/" + string(action), Tags: tags, Summary: summary,
			Description: "It answers once the order has taken effect.",
		}
	}
	for action, summary := range map[queue.Action]string{
		queue.ActionPause:  "Claim no jobs, and go on checking the queue",
		queue.ActionResume: "End a pause",
		queue.ActionWake:   "Look for jobs and check the queue now",
	} {
		route(a, access.Change, order(action, summary), func(ctx context.Context, path *QueuePath) (*reply[queue.Status], error) {
			status, err := a.Service.Order(ctx, path.Name, queue.Control{Action: action})
			return &reply[queue.Status]{status}, err
		})
	}
	route(a, access.Change, order(queue.ActionAck, "Acknowledge the open incident, which stops its escalation"),
		func(ctx context.Context, input *ackInput) (*reply[queue.Status], error) {
			ack := cmp.Or(input.Body, &Acknowledgement{})
			order := queue.Control{Action: queue.ActionAck, By: cmp.Or(strings.TrimSpace(ack.By), "the API"), Incident: ack.Incident}
			status, err := a.Service.Order(ctx, input.Name, order)
			return &reply[queue.Status]{status}, err
		})
	route(a, access.Change, huma.Operation{
		OperationID: "run-schedule", Method: http.MethodPost, Path: "/v1/queues/{name}/schedules/{schedule}/run", Tags: tags, Summary: "Enqueue a recurring job now",
	}, func(ctx context.Context, input *scheduleInput) (*reply[ScheduleRun], error) {
		added, err := a.Service.RunSchedule(ctx, input.Name, input.Schedule)
		return &reply[ScheduleRun]{ScheduleRun{added}}, err
	})
}

// getQueue asks only PostgreSQL, so polling it costs nothing in Temporal and works without it.
func (a *api) getQueue(ctx context.Context, path *QueuePath) (*reply[Queue], error) {
	if err := a.Service.CheckQueue(ctx, path.Name); err != nil {
		return nil, err
	}
	overview, err := explain.Queue(ctx, a.Service.DB, path.Name)
	if err != nil {
		return nil, err
	}
	status, err := operate.StoredStatus(ctx, a.Service.DB, path.Name)
	return &reply[Queue]{Queue{Overview: overview, Unfinished: overview.Counts, Incident: status.Incident}}, err
}
