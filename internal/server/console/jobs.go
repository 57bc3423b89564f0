package console

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/server/access"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

type jobsView struct {
	Filter filter
	Queues []string
	Tabs   []tab
	// Adopted names the queue's table if it is the user's. Watched means that another program works it.
	Adopted string
	Watched bool
	Warning string
	Repairs []admin.Repair

	admin.Found
	Failures []admin.Failure
	Next     filter
}

// A tab has no Count where that is not known.
type tab struct{ Name, Label, Count string }

// A choice is one option of a menu.
type choice struct{ Value, Label string }

// Times lists the menu of periods, with the address's own if it is none of them.
func (v jobsView) Times() []choice {
	times := []choice{{"", "Any time"}, {"15m", "Last 15 minutes"}, {"1h", "Last hour"}, {"24h", "Last day"}, {"168h", "Last week"}}
	if !slices.ContainsFunc(times, func(c choice) bool { return c.Value == v.Filter.Since }) {
		times = append(times, choice{v.Filter.Since, "Since " + v.Filter.Since})
	}
	return times
}

// repairsFor lists what can be done to a job in this state, or with none in any.
func repairsFor(records admin.Records, state jobs.State) []admin.Repair {
	return xslices.Filter([]admin.Repair{admin.Retry, admin.Cancel}, func(repair admin.Repair) bool {
		return slices.ContainsFunc(records.States(repair), func(from jobs.State) bool { return state == "" || state == from })
	})
}

func (c *console) jobsPage(r *http.Request) (page, error) {
	ctx := r.Context()
	f := readFilter(r.URL.Query())
	names, err := cached(ctx, &c.cache, "names", func(ctx context.Context) ([]string, error) { return queues.Names(ctx, c.DB) })
	if err != nil {
		return page{}, err
	}
	if f.Queue == "" {
		f.Queue = c.Queue
		if len(names) > 0 && !slices.Contains(names, f.Queue) {
			f.Queue = names[0]
		}
	}
	view, err := c.loadJobs(ctx, f)
	view.Queues = xslices.AppendUnique(slices.Clone(names), f.Queue)
	role := access.From(ctx)
	view.Jobs = xslices.Map(view.Jobs, func(job admin.Record) admin.Record {
		job.Errors = slices.Clone(job.Errors[max(len(job.Errors)-1, 0):]) // The page shows no other, and the cache need not hold them.
		return role.Redact(job)
	})
	for i := range view.Failures {
		if !role.May(access.ReadPayloads) {
			view.Failures[i].Error = ""
		}
	}
	deep := f.SearchDepth() > defaultDepth
	return page{Template: "jobs", Title: "Jobs in " + f.Queue, Queue: f.Queue, NoRefresh: deep, View: view}, err
}

func (c *console) loadJobs(ctx context.Context, f filter) (jobsView, error) {
	view := jobsView{Filter: f}
	search, err := f.search(time.Now())
	if err != nil {
		return view, err
	}
	records, err := admin.OpenRecords(ctx, c.DB, f.Queue)
	view.Adopted = records.AdoptedTable()
	view.Watched = records.Watch()
	if view.Watched {
		return view, nil
	}
	if err != nil {
		return view, err
	}
	view.Repairs = repairsFor(records, jobs.State(f.Tab))
	counts, err := c.counts(ctx, f.Queue)
	if err != nil {
		return view, err
	}
	view.Warning = c.visibilityWarning(ctx, f.Queue)
	view.Tabs = tabs(counts, view.Adopted != "", !f.Narrowed() && view.Warning == "")
	if f.Tab == failuresTab {
		view.Failures, view.Partial, err = records.Failures(ctx, search)
		return view, err
	}
	view.Found, err = records.Search(ctx, search)
	if view.More {
		view.Next = f.after(view.Jobs)
	}
	return view, err
}

func (c *console) counts(ctx context.Context, name string) (map[jobs.State]int, error) {
	return cached(ctx, &c.cache, "counts "+name, func(ctx context.Context) (map[jobs.State]int, error) {
		records, err := admin.OpenRecords(ctx, c.DB, name)
		if err != nil {
			return nil, err
		}
		return records.Counts(ctx, queue.CountLimit)
	})
}

func tabs(counts map[jobs.State]int, adopted, counted bool) []tab {
	states := []jobs.State{jobs.Running, jobs.Ready, jobs.Scheduled, jobs.Waiting, jobs.Done, jobs.Dead, jobs.Cancelled}
	if adopted {
		states = []jobs.State{jobs.Running, jobs.Scheduled, jobs.Waiting, jobs.Dead}
	}
	all := []tab{{Label: "All"}}
	for _, state := range states {
		t := tab{Name: string(state), Label: text.Capital(string(state))}
		if n, known := counts[state]; known && counted {
			t.Count = count(n)
		}
		all = append(all, t)
	}
	return append(all, tab{Name: failuresTab, Label: "By error"})
}

// find goes to the job with the id that was typed.
func (c *console) find(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	redirect(w, r, jobLink(c.QueueOr(query.Get("queue")), strings.TrimPrefix(field(query, "id"), "#")))
	return nil
}
