package console

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/jobs"
)

// A confirmation counts this far, and beyond it says "or more".
const mostCounted = 100_000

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
	request := repairRequest{All: values.Has("all"), Filter: readFilter(values), Back: ownPage(values.Get("back"))}
	verb := cmp.Or(field(values, "all"), field(values, "do"))
	repairs := []operate.Repair{operate.Retry, operate.Cancel}
	i := slices.IndexFunc(repairs, func(repair operate.Repair) bool { return repair.Verb == verb })
	if i < 0 || request.Filter.Queue == "" {
		return request, operate.Refuse(operate.Invalid, "say whether to retry or to cancel, and in which queue")
	}
	if request.Repair, request.Back = repairs[i], cmp.Or(request.Back, request.Filter.First().Link()); !request.All {
		request.IDs, request.Filter = slices.Compact(slices.Sorted(slices.Values(values["id"]))), filter{Queue: request.Filter.Queue}
	}
	return request, nil
}

func (r repairRequest) picks() (admin.Filter, error) {
	if !r.All && len(r.IDs) == 0 { // An empty filter would pick every job.
		return admin.Filter{}, operate.Refuse(operate.Invalid, "no job is selected: tick some first")
	}
	search, err := r.Filter.search(time.Now())
	search.IDs = r.IDs
	return search.Filter, err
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
	picks, err := request.picks()
	if err != nil {
		return page{}, err
	}
	records, err := admin.OpenRecords(ctx, c.Service.DB, request.Filter.Queue)
	if err != nil {
		return page{}, err
	}
	view := confirmView{repairRequest: request, Warning: c.visibilityWarning(ctx, request.Filter.Queue), States: request.Repair.States(records.AdoptedTable() != "")}
	pinned := request.Filter
	if request.All {
		// The change is held to the moment of the count, so it takes in no job that arrives or fails later.
		now, err := records.Now(ctx)
		if err != nil {
			return page{}, err
		}
		if picks.Until.IsZero() || picks.Until.After(now) {
			picks.Until = now
		}
		if pinned.Until = picks.Until.Format(time.RFC3339Nano); !picks.Since.IsZero() {
			pinned.Since = picks.Since.Format(time.RFC3339Nano)
		}
	}
	picks.Limit = mostCounted
	view.Count, err = records.Count(ctx, picks, view.States...)
	view.AtLeast, view.Skipped = view.Count == mostCounted, max(len(request.IDs)-view.Count, 0)
	if picks.State != "" {
		view.States = []jobs.State{picks.State}
	}
	view.Fields = pinned.Values()
	view.Fields["id"], view.Fields["back"] = request.IDs, []string{request.Back}
	return page{Template: "confirm", Title: capital(request.Repair.Verb) + " jobs", Section: "jobs", Queue: request.Filter.Queue, Still: true, View: view}, err
}

func (c *console) repair(r *http.Request) (result outcome, err error) {
	request, err := readRepair(r.PostForm)
	if err != nil {
		return result, err
	}
	picks, err := request.picks()
	if err != nil {
		return result, err
	}
	records, err := admin.OpenRecords(r.Context(), c.Service.DB, request.Filter.Queue)
	if err != nil {
		return result, err
	}
	result = outcome{page: request.Back, did: request.Repair.Done}
	result.n, err = c.Service.Repair(r.Context(), request.Repair, records, request.Filter.Queue, picks)
	return result, err
}
