package api

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/canaryq/canaryq/internal/duration"
	"github.com/canaryq/canaryq/internal/health/explain"
	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/server/access"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/jobs"
)

const maxWait = 5 * time.Minute

// Job is what is stored of a job, less what the token may not see.
type Job admin.Record

func shown(ctx context.Context, job admin.Record) Job { return Job(access.From(ctx).Redact(job)) }

// JobPath names a job.
type JobPath struct {
	ID    string `path:"id"`
	Queue string `query:"queue" doc:"Needed only for a row of an adopted table"`
}

// queueOf returns the queue that says which table to look in.
func (a *api) queueOf(path JobPath) string {
	return cmp.Or(strings.TrimSpace(path.Queue), a.Service.Queue)
}

func (a *api) locate(ctx context.Context, path JobPath) (admin.Records, string, error) {
	return operate.Locate(ctx, a.Service.DB, a.queueOf(path), path.ID)
}

func (a *api) jobRoutes() {
	tags := []string{"jobs"}
	route(a, access.Look, huma.Operation{
		OperationID: "list-jobs", Method: http.MethodGet, Path: "/v1/jobs", Tags: tags, Summary: "List jobs, newest first",
		Description: "The jobs come without their payloads and results.",
	}, a.listJobs)
	route(a, access.ReadJob, huma.Operation{
		OperationID: "get-job", Method: http.MethodGet, Path: "/v1/jobs/{id}", Tags: tags, Summary: "Read a job, or wait for it to finish",
		Description: "Only the admin token gets the payload and the errors' text. The viewer token gets no result either.",
	}, a.getJob)
	route(a, access.ReadJob, huma.Operation{
		OperationID: "why", Method: http.MethodGet, Path: "/v1/jobs/{id}/why", Tags: tags, Summary: "Say why a job has not run",
	}, func(ctx context.Context, path *JobPath) (*reply[explain.Answer], error) {
		answer, err := a.Service.Why(ctx, a.queueOf(*path), path.ID)
		return &reply[explain.Answer]{answer}, err
	})
	route(a, access.Change, huma.Operation{
		OperationID: "retry", Method: http.MethodPost, Path: "/v1/jobs/{id}/retry", Tags: tags,
		Summary: "Run a dead or cancelled job again with fresh attempts, or a scheduled one now",
	}, func(ctx context.Context, path *JobPath) (*reply[Retried], error) {
		changed, err := a.repair(ctx, operate.Retry, *path)
		return &reply[Retried]{Retried{changed}}, err
	})
	route(a, access.Change, huma.Operation{
		OperationID: "cancel", Method: http.MethodPost, Path: "/v1/jobs/{id}/cancel", Tags: tags,
		Summary: "Cancel an unfinished job, interrupting it if it is running",
	}, func(ctx context.Context, path *JobPath) (*reply[Cancelled], error) {
		changed, err := a.repair(ctx, operate.Cancel, *path)
		return &reply[Cancelled]{Cancelled{changed}}, err
	})
}

// The answers of a repair, as the commands print them.
type (
	Retried struct {
		Jobs int `json:"retried"`
	}
	Cancelled struct {
		Jobs int `json:"cancelled"`
	}
)

func (a *api) repair(ctx context.Context, repair operate.Repair, path JobPath) (int, error) {
	records, name, err := a.locate(ctx, path)
	if err != nil {
		return 0, err
	}
	changed, err := a.Service.Repair(ctx, repair, records, name, admin.Filter{IDs: []string{path.ID}})
	if err != nil || changed > 0 {
		return changed, err
	}
	job, err := operate.Job(ctx, records, path.ID)
	return 0, cmp.Or(err, operate.Refuse(operate.Conflict, "job %s is %s, and %s applies to one that is %s",
		path.ID, job.State, repair.Verb, text.List(repair.States(records.AdoptedTable() != ""), "or")))
}

type listInput struct {
	Queue  string `query:"queue" doc:"The default is every queue of canaryq.jobs, or the server's CANARYQ_QUEUE if that is adopted"`
	State  string `query:"state" doc:"waiting, scheduled, ready, running, done, dead or cancelled"`
	Kind   string `query:"kind"`
	Group  string `query:"group"`
	Before string `query:"before" doc:"Only jobs with an id below this one"`
	Limit  int    `query:"limit" default:"50" minimum:"1" maximum:"1000"`
}

// JobList is one page of jobs.
type JobList struct {
	Jobs    []Job  `json:"jobs"`
	Next    string `json:"next,omitempty" doc:"Pass it as before, for the next page"`
	Warning string `json:"warning,omitempty" doc:"Why jobs may be missing from the list"`
}

func (a *api) listJobs(ctx context.Context, input *listInput) (*reply[JobList], error) {
	filter, err := operate.ParseFilter(admin.Filter{
		State: jobs.State(input.State), Kind: input.Kind, Group: input.Group, Before: input.Before, Limit: input.Limit,
	})
	if err != nil {
		return nil, err
	}
	asked := strings.TrimSpace(input.Queue)
	name := cmp.Or(asked, a.Service.Queue)
	records, err := admin.OpenRecords(ctx, a.Service.DB, name)
	if err != nil {
		return nil, err
	}
	list := JobList{Jobs: []Job{}, Warning: operate.VisibilityOf(ctx, a.Service.DB, name).Warning}
	if table := records.AdoptedTable(); table != "" {
		list.Warning = strings.TrimSpace(list.Warning + " " + operate.AdoptedListNote(table))
	} else {
		records = records.OfQueue(asked)
	}
	found, err := records.List(ctx, filter)
	for _, job := range found {
		list.Jobs = append(list.Jobs, shown(ctx, job))
	}
	if len(found) == input.Limit {
		list.Next = found[len(found)-1].ID
	}
	return &reply[JobList]{list}, err
}

type getInput struct {
	JobPath
	Wait string `query:"wait" example:"30s" doc:"Hold the reply until the job has finished, for at most this long. The limit is 5m"`
}

// waitLimit is negative for a wait that cannot be read. A bare number is seconds.
func (in *getInput) waitLimit() time.Duration {
	typed := cmp.Or(strings.TrimSpace(in.Wait), "0")
	if _, err := strconv.ParseFloat(typed, 64); err == nil {
		typed += "s"
	}
	limit, err := duration.Parse(typed)
	if err != nil || limit < 0 || limit > maxWait {
		return -1
	}
	return limit
}

func (a *api) getJob(ctx context.Context, input *getInput) (*reply[Job], error) {
	limit := input.waitLimit()
	if limit < 0 {
		return nil, operate.Refuse(operate.Invalid, "wait is a duration such as 30s, and at most 5m: ask again to wait longer")
	}
	records, _, err := a.locate(ctx, input.JobPath)
	if err != nil {
		return nil, err
	}
	if table := records.AdoptedTable(); table != "" && limit > 0 {
		return nil, operate.Refuse(operate.Conflict, "wait does not apply to an adopted table: read the row in %s", table)
	}
	job, err := operate.Job(ctx, records, input.ID)
	if err == nil && limit > 0 && !job.State.Finished() {
		if err = a.Service.Await(ctx, job.ID, limit); err == nil {
			job, err = operate.Job(ctx, records, job.ID)
		}
	}
	return &reply[Job]{shown(ctx, job)}, err
}
