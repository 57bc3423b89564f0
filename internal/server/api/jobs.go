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
	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/server/access"
	"github.com/canaryq/canaryq/internal/server/memory"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/jobs"
)

const (
	maxWait      = 5 * time.Minute
	maxPageBytes = 4 << 20 // Of a list's jobs, and of the outputs of one job's steps.
)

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
	a.getJobRoute(a.operation(access.ReadJob, "get-job", getJobCall, "Read a job, or wait for it to finish",
		"Only the admin token gets the payload, the steps, the deliveries and the errors' text. The viewer token gets no result either."))
	route(a, a.operation(access.ReadJob, "why", "GET /v1/jobs/{id}/why", "Say why a job has not run", ""),
		func(ctx context.Context, path *JobPath) (explain.Answer, error) {
			return explain.Why(ctx, a.DB, explain.Question{
				Queue: a.QueueOr(path.Queue), ID: path.ID, WithoutErrors: !access.From(ctx).May(access.ReadPayloads),
			})
		})
	route(a, a.operation(access.Change, "retry", "POST /v1/jobs/{id}/retry",
		"Run a dead or cancelled job again with fresh attempts, or a scheduled one now", ""),
		func(ctx context.Context, path *JobPath) (Retried, error) {
			changed, err := a.repair(ctx, admin.Retry, path)
			return Retried{changed}, err
		})
	route(a, a.operation(access.Change, "cancel", "POST /v1/jobs/{id}/cancel",
		"Cancel an unfinished job, interrupting it if it is running", ""),
		func(ctx context.Context, path *JobPath) (Cancelled, error) {
			changed, err := a.repair(ctx, admin.Cancel, path)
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

func (a *api) repair(ctx context.Context, repair admin.Repair, path *JobPath) (int, error) {
	name := a.QueueOr(path.Queue)
	_, records, err := operate.Job(ctx, a.DB, name, path.ID)
	// An adopted table may refuse the repair, whatever the row.
	if err != nil && (records.Mapping == nil || refusal.KindOf(err) != refusal.Missing) {
		return 0, err
	}
	changed, err := a.Repair(ctx, repair, records, admin.Filter{IDs: []string{path.ID}})
	if err != nil || changed > 0 {
		return changed, err
	}
	job, _, err := operate.Job(ctx, a.DB, name, path.ID)
	return 0, cmp.Or(err, refusal.Conflict.Errorf("job %s is %s, and %s applies to one that is %s",
		job.ID, job.State, repair.Verb, text.List(records.States(repair), "or")))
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
	name := a.QueueOr(input.Queue)
	records, err := admin.OpenRecords(ctx, a.DB, name)
	if err != nil {
		return list, err
	}
	found, full, err := records.OfQueue(strings.TrimSpace(input.Queue)).Page(ctx, maxPageBytes, admin.Filter{
		State: jobs.State(input.State), Kind: input.Kind, Group: input.Group, Before: input.Before, Limit: input.Limit,
	})
	list.Jobs = xslices.Map(found, func(job admin.Record) Job { return shown(ctx, job) })
	warning, _ := operate.Visibility(ctx, a.DB, name)
	list.Warning = strings.TrimSpace(warning + " " + records.Unlisted())
	if full {
		list.Next = found[len(found)-1].ID
	}
	return list, err
}

type getInput struct {
	JobPath
	JobTokenParam
	Wait string `query:"wait" example:"30s" doc:"Hold the reply until the job has finished, for at most this long. The limit is 5m"`
}

var errBadWait = refusal.Invalid.Errorf("wait is a duration such as 30s, and at most 5m: ask again to wait longer")

// waitLimit is negative for a wait that cannot be read. A bare number is seconds.
func (in *getInput) waitLimit() time.Duration { return readDuration(in.Wait, "0", maxWait) }

func readDuration(typed, byDefault string, longest time.Duration) time.Duration {
	typed = cmp.Or(strings.TrimSpace(typed), byDefault)
	if _, err := strconv.ParseFloat(typed, 64); err == nil {
		typed += "s"
	}
	limit, err := duration.Parse(typed)
	if err != nil || limit < 0 || limit > longest {
		return -1
	}
	return limit
}

func (a *api) getJob(ctx context.Context, input *getInput) (Job, error) {
	limit := input.waitLimit()
	if limit < 0 {
		return Job{}, errBadWait
	}
	name := a.QueueOr(input.Queue)
	job, records, err := operate.Job(ctx, a.DB, name, input.ID)
	if table := records.AdoptedTable(); table != "" && limit > 0 {
		return Job{}, refusal.Conflict.Errorf("wait does not apply to an adopted table: read the row in %s", table)
	}
	if err != nil {
		return Job{}, err
	}
	if limit == 0 || job.State.Finished() {
		return shownWithStory(ctx, records, job)
	}
	id := job.ID // The rest of the job is not kept during the wait.
	if err := memory.Idle(ctx, func() error { return a.Await(ctx, id, limit) }); err != nil {
		return Job{}, err
	}
	later, records, err := operate.Job(ctx, a.DB, name, id)
	if err != nil {
		return Job{}, err
	}
	return shownWithStory(ctx, records, later)
}

// shownWithStory reads the steps only for a token that may see them.
func shownWithStory(ctx context.Context, records admin.Records, job admin.Record) (_ Job, err error) {
	if access.From(ctx).May(access.ReadPayloads) {
		_, err = operate.AddStory(ctx, records, &job, admin.Extent{Bytes: maxPageBytes})
	}
	return shown(ctx, job), err
}
