package console

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/jobs"
)

// A confirmation counts this far, and beyond it says "or more".
const maxCounted = 100_000

// A repairRequest is a form that asks to retry or cancel some jobs, or all that a filter matches.
type repairRequest struct {
	Repair operate.Repair
	Filter filter
	IDs    []string
	All    bool
	Back   string
}

func readRepair(values url.Values) (repairRequest, error) {
	// One button sends both the verb and whether it is for all.
	verb := cmp.Or(field(values, "all"), field(values, "do"))
	repair, known := xslices.Find([]operate.Repair{operate.Retry, operate.Cancel}, func(r operate.Repair) bool { return r.Verb == verb })
	request := repairRequest{Repair: repair, All: values.Has("all"), Filter: readFilter(values)}
	if !known || request.Filter.Queue == "" {
		return request, operate.Refuse(operate.Invalid, "say whether to retry or to cancel, and in which queue")
	}
	request.Back = cmp.Or(ownPage(values.Get("back")), request.Filter.First().Link())
	if !request.All {
		request.IDs = slices.Compact(slices.Sorted(slices.Values(values["id"])))
		request.Filter = filter{Queue: request.Filter.Queue}
	}
	return request, nil
}

// selection returns the records of the request's queue, and the filter for its jobs among them.
func (c *console) selection(ctx context.Context, r repairRequest) (records admin.Records, selected admin.Filter, err error) {
	if !r.All && len(r.IDs) == 0 { // An empty filter would pick every job.
		return records, selected, operate.Refuse(operate.Invalid, "no job is selected: tick some first")
	}
	search, err := r.Filter.search(time.Now())
	search.IDs = r.IDs
	if err == nil {
		records, err = admin.OpenRecords(ctx, c.Service.DB, r.Filter.Queue)
	}
	return records, search.Filter, err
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
	request, err := readRepair(r.URL.Query())
	if err != nil {
		return page{}, err
	}
	request.Filter = request.Filter.First()
	records, selected, err := c.selection(ctx, request)
	if err != nil {
		return page{}, err
	}
	view := confirmView{
		repairRequest: request, Warning: c.visibilityWarning(ctx, request.Filter.Queue),
		States: request.Repair.States(records.AdoptedTable() != ""),
	}
	pinned := request.Filter
	if request.All {
		// The change is held to the moment of the count, so it takes in no job that arrives or fails later.
		now, err := records.Now(ctx)
		if err != nil {
			return page{}, err
		}
		if selected.Until.IsZero() || selected.Until.After(now) {
			selected.Until = now
		}
		pinned.Until = selected.Until.Format(time.RFC3339Nano)
		if !selected.Since.IsZero() {
			pinned.Since = selected.Since.Format(time.RFC3339Nano)
		}
	}
	selected.Limit = maxCounted
	view.Count, err = records.Count(ctx, selected, view.States...)
	view.AtLeast = view.Count == maxCounted
	view.Skipped = max(len(request.IDs)-view.Count, 0)
	if selected.State != "" {
		view.States = []jobs.State{selected.State}
	}
	view.Fields = pinned.Values()
	view.Fields["id"] = request.IDs
	view.Fields["back"] = []string{request.Back}
	return page{
		Template: "confirm", Title: text.Capital(request.Repair.Verb) + " jobs",
		Section: "jobs", Queue: request.Filter.Queue, NoRefresh: true, View: view,
	}, err
}

func (c *console) repair(r *http.Request) (result outcome, err error) {
	request, err := readRepair(r.PostForm)
	if err != nil {
		return result, err
	}
	records, selected, err := c.selection(r.Context(), request)
	if err != nil {
		return result, err
	}
	result = outcome{page: request.Back, did: request.Repair.Done}
	result.n, err = c.Service.Repair(r.Context(), request.Repair, records, request.Filter.Queue, selected)
	return result, err
}
