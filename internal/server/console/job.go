package console

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"

	"github.com/canaryq/canaryq/internal/health/explain"
	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/server/access"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

const relativesShown = 6

type jobView struct {
	Job admin.Record
	Why explain.Answer
	// Adopted names the job's table if it is the user's. Such a row has no state unless it is running, suspended, retrying or dead, or has a run.
	Adopted string
	Repairs []admin.Repair

	Payload, Result, Progress *document
	Percent                   *int
	Story                     story

	Parents, Children []admin.Relative
	MoreParents       int
	MoreChildren      bool
}

// Tone is the colour of the job's reason.
func (v jobView) Tone() tone {
	switch v.Why.Reason {
	case queue.ReasonFinished:
		return cmp.Or(map[jobs.State]tone{jobs.Done: toneGood, jobs.Dead: toneBad}[v.Job.State], toneCalm)
	case queue.ReasonRunning, queue.ReasonInLine:
		return toneBusy
	case queue.ReasonNotDue, queue.ReasonDependency, queue.ReasonPaused, queue.ReasonLimit,
		queue.ReasonSleeping, queue.ReasonSignal, queue.ReasonBudget:
		return toneHeld
	default:
		return toneBad
	}
}

func (c *console) jobPage(r *http.Request) (page, error) {
	id := r.PathValue("id")
	view, err := c.loadJob(r.Context(), r.URL.Query().Get("queue"), id)
	return page{Template: "job", Title: "Job " + id, Queue: view.Job.Queue, View: view}, err
}

func (c *console) loadJob(ctx context.Context, typedQueue, id string) (view jobView, err error) {
	job, records, err := operate.Job(ctx, c.DB, c.QueueOr(typedQueue), id)
	view.Adopted = records.AdoptedTable()
	unlisted := view.Adopted != "" && refusal.KindOf(err) == refusal.Missing
	if err != nil && !unlisted {
		return view, err
	}
	// The errors have their own place on the page.
	if view.Why, err = explain.Why(ctx, c.DB, explain.Question{Queue: records.Name, ID: id, WithoutErrors: true}); err != nil {
		return view, err
	}
	if unlisted {
		job = admin.Record{ID: id, Queue: records.Name, Kind: view.Why.Kind, Attempts: view.Why.Attempts, RunAt: view.Why.DueAt}
	} else {
		view.Repairs = repairsFor(records, job.State)
	}
	role := access.From(ctx)
	if view.Adopted != "" && role.May(access.ReadPayloads) {
		// A payload that cannot be read may be why the job failed, and the rest of the page says so.
		job.Payload, job.Result, _ = records.RowContent(ctx, id, maxDocumentBytes+1)
	}
	if !unlisted && role.May(access.ReadPayloads) {
		if view.Story, err = loadStory(ctx, records, job); err != nil {
			return view, err
		}
	}
	job = role.Redact(job)
	view.Payload = newDocument(job.Payload)
	view.Result = newDocument(job.Result)
	view.Progress = newDocument(job.Progress)
	view.Percent = percent(job.Progress)
	slices.Reverse(job.Errors) // The page has the latest first.
	view.Parents, view.Children, err = records.Relatives(ctx, id, relativesShown+1)
	view.MoreChildren = len(view.Children) > relativesShown
	view.Children = view.Children[:min(len(view.Children), relativesShown)]
	view.Parents = view.Parents[:min(len(view.Parents), relativesShown)]
	view.MoreParents = len(job.After) - len(view.Parents)
	job.Payload, job.Result = nil, nil // The cache need not hold them whole.
	view.Job = job
	return view, err
}

// percent reads progress that is {"percent": P} or {"done": N, "total": M}, and is nil for any other.
func percent(progress json.RawMessage) *int {
	var p struct{ Percent, Done, Total *float64 }
	if json.Unmarshal(progress, &p) != nil {
		return nil
	}
	if p.Percent == nil && p.Done != nil && p.Total != nil && *p.Total > 0 {
		p.Percent = new(100 * *p.Done / *p.Total)
	}
	if p.Percent == nil {
		return nil
	}
	return new(int(min(max(*p.Percent, 0), 100)))
}

func (c *console) download(w http.ResponseWriter, r *http.Request) error {
	job, _, err := operate.Job(r.Context(), c.DB, c.QueueOr(r.URL.Query().Get("queue")), r.PathValue("id"))
	part := r.PathValue("part")
	content := map[string]json.RawMessage{"payload": job.Payload, "result": job.Result}[part]
	if content == nil {
		return cmp.Or(err, refusal.Missing.Errorf("the job has no such part"))
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Disposition", "attachment; filename="+strconv.Quote("job-"+job.ID+"-"+part+".json"))
	_, _ = w.Write(content)
	return nil
}
