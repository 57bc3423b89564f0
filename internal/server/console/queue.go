package console

import (
	"net/http"
	"net/url"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/canaryq/canaryq/internal/health/explain"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/own"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/store/record"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

const groupsShown = 8

type queueView struct {
	queueSummary
	Settings    queues.Settings
	Warning     string
	Period      period
	Charts      []chart
	LiveWorkers []queues.Worker
	Schedules   []queues.Schedule
	Limits      []jobs.Limit
	Groups      []own.Group
	AllGroups   bool // Every group was compared.
	Incidents   []record.Entry
	Workflow    string
}

// GroupSize is the length of a group's bar.
func (queueView) GroupSize(g own.Group) int { return g.Waiting + g.Running }

// GroupWaiting words a count that stops at its limit.
func (queueView) GroupWaiting(g own.Group) string { return countTo(own.GroupCountLimit, g.Waiting) }

// workflowLink is empty unless the address of Temporal's web UI is known.
func (c *console) workflowLink(id string) string {
	if c.workflows == "" {
		return ""
	}
	return c.workflows + "/" + url.PathEscape(id)
}

func (c *console) queuePage(r *http.Request) (page, error) {
	ctx := r.Context()
	db := c.DB
	name := r.PathValue("name")
	p := lastHour
	if field(r.URL.Query(), "over") == lastDay.Name {
		p = lastDay
	}
	view := queueView{Period: p, Workflow: c.workflowLink(queue.OrchestratorID(name))}
	err := c.CheckQueue(ctx, name)
	if err == nil {
		view.Settings, err = queues.Read(ctx, db, name)
	}
	if err != nil {
		return page{}, err
	}
	var parts errgroup.Group
	parts.SetLimit(2)
	parts.Go(func() error {
		overview, err := explain.Queue(ctx, db, name)
		if err == nil {
			view.queueSummary, err = c.summarize(ctx, overview)
		}
		return err
	})
	parts.Go(func() error {
		if view.Settings.Mapping != nil {
			return nil
		}
		table, err := admin.ForQueue(ctx, db, name)
		if err == nil {
			view.Groups, view.AllGroups, err = own.New(table, name).LargestGroups(ctx, groupsShown)
		}
		return err
	})
	parts.Go(func() error {
		from := p.from(time.Now())
		totals, err := queues.Totals(ctx, db, []string{name}, from, p.Step)
		view.Charts = newCharts(p, p.series(name, from, totals))
		view.Warning = c.visibilityWarning(ctx, name)
		if view.Settings.Watch() { // Only the program that works the table knows what it has finished.
			view.Charts = view.Charts[len(view.Charts)-1:]
		}
		return err
	})
	parts.Go(func() (err error) {
		if view.LiveWorkers, err = queues.Workers(ctx, db, name); err != nil {
			return err
		}
		view.Schedules, err = queues.Schedules(ctx, db, name)
		return err
	})
	parts.Go(func() (err error) {
		if view.Limits, err = queues.Limits(ctx, db, name); err != nil {
			return err
		}
		view.Incidents, err = record.Store{DB: db}.List(ctx, record.Filter{Queue: name, Limit: 3})
		return err
	})
	err = parts.Wait()
	return page{Template: "queue", Title: name, Queue: name, View: view}, err
}
