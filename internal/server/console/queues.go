package console

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/canaryq/canaryq/internal/health/explain"
	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/store/own"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/store/record"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

// A queueSummary is a queue's overview, with what follows from it for a page.
type queueSummary struct {
	explain.Overview
	Incident string // The key of its open incident, if any.
	Waited   time.Duration
	Spark    spark // Only in the list.
}

func (c *console) summarize(ctx context.Context, overview explain.Overview) (queueSummary, error) {
	s := queueSummary{Overview: overview}
	if !s.OldestDue.IsZero() {
		s.Waited = time.Since(s.OldestDue)
	}
	if s.Adopted() { // Its dead rows are known from canaryq's own records. A watched table has none, and is left uncounted.
		if counts, err := c.counts(ctx, s.Queue); err == nil {
			s.Dead = new(counts[jobs.Dead])
		}
	}
	if s.State.Healthy() {
		return s, nil
	}
	incidents, err := record.Store{DB: c.DB}.List(ctx, record.Filter{Queue: s.Queue, Limit: 1})
	if len(incidents) > 0 && incidents[0].Open() {
		s.Incident = incidents[0].Key
	}
	return s, err
}

// Tone is the colour of the queue's state.
func (s queueSummary) Tone() tone {
	if s.State == queue.NoWorker && s.Due+s.Running+s.Hidden == 0 {
		return toneWarn
	}
	return toneOf(queue.Verdict{State: s.State, Cause: s.Cause})
}

// Proven reports whether the workers' last check showed that they see every job.
func (s queueSummary) Proven() bool {
	return !s.CheckedAt.IsZero() && s.Cause != queue.NoConnection &&
		!slices.Contains([]queue.State{queue.Blind, queue.Denied, queue.Unverified}, s.State)
}

// Adopted reports whether the jobs are in a table of the user's.
func (s queueSummary) Adopted() bool { return s.Table != "" && s.Table != own.Relation.String() }

// byTrouble puts the worst first, and healthy queues by name, so that rows do not swap as queues work and rest.
func byTrouble(a, b queueSummary) int {
	rank := func(s queueSummary) int { return slices.Index([]tone{toneHeld, toneWarn, toneBad}, s.Tone()) }
	return cmp.Or(rank(b)-rank(a), cmp.Compare(a.Queue, b.Queue))
}

type queuesView struct {
	Rows     []queueSummary
	Troubled int
	Hour     queues.Total
	Warnings []string
	Default  string
}

func (c *console) queuesPage(r *http.Request) (page, error) {
	ctx := r.Context()
	view := queuesView{Default: c.Queue}
	overviews, err := explain.Queues(ctx, c.DB)
	if err != nil {
		return page{}, err
	}
	names := xslices.Map(overviews, func(o explain.Overview) string { return o.Queue })
	toAudit := []string{""} // The queue with no name stands for all of canaryq.jobs.
	from := sparkHour.from(time.Now())
	totals, err := queues.Totals(ctx, c.DB, names, from, sparkHour.Step)
	if err != nil {
		return page{}, err
	}
	for _, overview := range overviews {
		s, err := c.summarize(ctx, overview)
		if err != nil {
			return page{}, err
		}
		s.Spark = newSpark(sparkHour.series(s.Queue, from, totals))
		view.Rows = append(view.Rows, s)
		if !s.State.Healthy() {
			view.Troubled++
		}
		if s.Adopted() && s.State != queue.Blind { // The row of a blind queue says so itself.
			toAudit = append(toAudit, s.Queue)
		}
	}
	slices.SortFunc(view.Rows, byTrouble)
	for _, name := range toAudit {
		if warning := c.visibilityWarning(ctx, name); warning != "" {
			view.Warnings = xslices.AppendUnique(view.Warnings, warning)
		}
	}
	view.Hour = sum(totals)
	title := "Queues"
	if view.Troubled > 0 { // A tab in the background says so too.
		title = "(" + strconv.Itoa(view.Troubled) + ") Queues"
	}
	return page{Template: "queues", Title: title, View: view}, nil
}

// visibilityWarning says why the console's own role may not see every job of a queue, or is empty.
func (c *console) visibilityWarning(ctx context.Context, name string) string {
	warning, _ := cached(ctx, &c.cache, "visibility "+name, func(ctx context.Context) (string, error) {
		warning, _ := operate.Visibility(ctx, c.DB, name)
		return warning, nil
	})
	return warning
}
