package api

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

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

func (a *api) jobRoutes() {
	route(a, a.operation(access.Look, "list-jobs", "GET /v1/jobs", "List jobs, newest first",
		"The jobs come without their payloads and results."), a.listJobs)
	route(a, a.operation(access.ReadJob, "get-job", "GET /v1/jobs/{id}", "Read a job, or wait for it to finish",
		"Only the admin token gets the payload and the errors' text. The viewer token gets no result either."), a.getJob)
	route(a, a.operation(access.ReadJob, "why", "GET /v1/jobs/{id}/why", "Say why a job has not run", ""),
		func(ctx context.Context, path *JobPath) (explain.Answer, error) {
			return explain.Why(ctx, a.Service.DB, explain.Question{
				Queue: a.Service.QueueOr(path.Queue), ID: path.ID, WithoutErrors: !access.From(ctx).May(access.ReadPayloads),
			})
		})
	route(a, a.operation(access.Change, "retry", "POST /v1/jobs/{id}/retry",
		"Run a dead or cancelled job again with fresh attempts, or a scheduled one now", ""),
		func(ctx context.Context, path *JobPath) (Retried, error) {
			changed, err := a.repair(ctx, operate.Retry, path)
			return Retried{changed}, err
		})
	route(a, a.operation(access.Change, "cancel", "POST /v1/jobs/{id}/cancel",
		"Cancel an unfinished job, interrupting it if it is running", ""),
		func(ctx context.Context, path *JobPath) (Cancelled, error) {
			changed, err := a.repair(ctx, operate.Cancel, path)
			return Cancelled{changed}, err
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

func (a *api) repair(ctx context.Context, repair operate.Repair, path *JobPath) (int, error) {
	records, err := a.Service.Locate(ctx, path.Queue, path.ID)
	if err != nil {
		return 0, err
	}
	changed, err := a.Service.Repair(ctx, repair, records, admin.Filter{IDs: []string{path.ID}})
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

func (a *api) listJobs(ctx context.Context, input *listInput) (list JobList, err error) {
	filter, err := operate.ParseFilter(admin.Filter{
		State: jobs.State(input.State), Kind: input.Kind, Group: input.Group, Before: input.Before, Limit: input.Limit,
	})
	if err != nil {
		return list, err
	}
	name := a.Service.QueueOr(input.Queue)
	records, err := admin.OpenRecords(ctx, a.Service.DB, name)
	if err != nil {
		return list, err
	}
	list = JobList{Jobs: []Job{}, Warning: operate.VisibilityOf(ctx, a.Service.DB, name).Warning}
	if table := records.AdoptedTable(); table != "" {
		list.Warning = strings.TrimSpace(list.Warning + " " + operate.AdoptedListNote(table))
	} else {
		records = records.OfQueue(strings.TrimSpace(input.Queue))
	}
	found, err := records.List(ctx, filter)
	for _, job := range found {
		list.Jobs = append(list.Jobs, shown(ctx, job))
	}
	if len(found) == input.Limit {
		list.Next = found[len(found)-1].ID
	}
	return list, err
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

func (a *api) getJob(ctx context.Context, input *getInput) (Job, error) {
	limit := input.waitLimit()
	if limit < 0 {
		return Job{}, operate.Refuse(operate.Invalid, "wait is a duration such as 30s, and at most 5m: ask again to wait longer")
	}
	records, err := a.Service.Locate(ctx, input.Queue, input.ID)
	if err != nil {
		return Job{}, err
	}
	if table := records.AdoptedTable(); table != "" && limit > 0 {
		return Job{}, operate.Refuse(operate.Conflict, "wait does not apply to an adopted table: read the row in %s", table)
	}
	job, err := operate.Job(ctx, records, input.ID)
	if err == nil && limit > 0 && !job.State.Finished() {
		if err = a.Service.Await(ctx, job.ID, limit); err == nil {
			job, err = operate.Job(ctx, records, job.ID)
		}
	}
	return shown(ctx, job), err
}
