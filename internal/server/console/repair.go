package console

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/jobs"
)

// A confirmation counts this far, and beyond it says "or more".
const maxCounted = 100_000

// A repairRequest is a form that asks to retry or cancel some jobs, or all that a filter matches.
type repairRequest struct {
	Repair admin.Repair
	Filter filter
	IDs    []string
	All    bool
	Back   string

	records admin.Records
	picked  admin.Filter
}

func (c *console) readRepair(ctx context.Context, values url.Values) (r repairRequest, err error) {
	// One button sends both the verb and whether it is for all.
	verb := cmp.Or(field(values, "all"), field(values, "do"))
	repair, known := map[string]admin.Repair{"retry": admin.Retry, "cancel": admin.Cancel}[verb]
	r = repairRequest{Repair: repair, All: values.Has("all"), Filter: readFilter(values).First()}
	if !known || r.Filter.Queue == "" {
		return r, refusal.Invalid.Errorf("say whether to retry or to cancel, and in which queue")
	}
	r.Back = cmp.Or(ownPage(values.Get("back")), r.Filter.Link())
	if !r.All {
		r.IDs = slices.Compact(slices.Sorted(slices.Values(values["id"])))
		r.Filter = filter{Queue: r.Filter.Queue}
		if len(r.IDs) == 0 { // An empty filter would pick every job.
			return r, refusal.Invalid.Errorf("no job is selected: tick some first")
		}
	}
	search, err := r.Filter.search(time.Now())
	if err == nil {
		r.records, err = admin.OpenRecords(ctx, c.DB, r.Filter.Queue)
	}
	r.picked = search.Filter
	r.picked.IDs = r.IDs
	return r, err
}

type confirmView struct {
	repairRequest
	Count   int
	AtLeast bool
	// Skipped is how many of the selected jobs are in a state that the repair does not apply to.
	Skipped int
	States  []jobs.State
	Warning string
	Fields  url.Values
}

func (c *console) confirmPage(r *http.Request) (page, error) {
	ctx := r.Context()
	request, err := c.readRepair(ctx, r.URL.Query())
	if err != nil {
		return page{}, err
	}
	name := request.Filter.Queue
	view := confirmView{repairRequest: request, Warning: c.visibilityWarning(ctx, name), States: request.records.States(request.Repair)}
	view.Fields = request.Filter.Values()
	view.Fields["id"] = request.IDs
	view.Fields.Set("back", request.Back)
	picked := request.picked
	if request.All {
		// The change is held to the moment of the count, so it takes in no job that arrives or fails later.
		now, err := request.records.Now(ctx)
		if err != nil {
			return page{}, err
		}
		if picked.Until.IsZero() || picked.Until.After(now) {
			picked.Until = now
		}
		view.Fields.Set("until", picked.Until.Format(time.RFC3339Nano))
		if !picked.Since.IsZero() {
			view.Fields.Set("since", picked.Since.Format(time.RFC3339Nano))
		}
	}
	picked.Limit = maxCounted
	view.Count, err = request.records.Count(ctx, picked, view.States...)
	view.AtLeast = view.Count == maxCounted
	view.Skipped = max(len(request.IDs)-view.Count, 0)
	if picked.State != "" {
		view.States = []jobs.State{picked.State}
	}
	return page{Template: "confirm", Title: text.Capital(request.Repair.Verb) + " jobs", Queue: name, NoRefresh: true, View: view}, err
}

func (c *console) repair(r *http.Request) (string, error) {
	request, err := c.readRepair(r.Context(), r.PostForm)
	if err != nil {
		return "", err
	}
	changed, err := c.Repair(r.Context(), request.Repair, request.records, request.picked)
	return withNotice(request.Back, request.Repair.Done, changed), err
}
