package console

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/canaryq/canaryq/internal/explain"
	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/store/own"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

// A standing is a queue's overview, with what follows from it for a page.
type standing struct {
	explain.Overview
	Incident string // The key of its open incident, if any.
	Waited   time.Duration
}

func (c *console) newStanding(ctx context.Context, overview explain.Overview) (standing, error) {
	s := standing{Overview: overview}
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
	incidents, err := c.Desk.StoredIncidents(ctx, s.Queue)
	if len(incidents) > 0 && incidents[0].Resolution == "" {
		s.Incident = incidents[0].Key
	}
	return s, err
}

// Tone is the colour of the queue's state.
func (s standing) Tone() string {
	if s.State == queue.NoWorker && s.Due+s.Running+s.Hidden == 0 {
		return "warn"
	}
	return tone(queue.Verdict{State: s.State, Cause: s.Cause})
}

func tone(verdict queue.Verdict) string {
	switch {
	case verdict.State == queue.Paused:
		return "held"
	case verdict.State == queue.Idle:
		return "calm"
	case verdict.Healthy():
		return "good"
	case verdict.Warning():
		return "warn"
	default:
		return "bad"
	}
}

// Proven reports whether the workers' last check showed that they see every job.
func (s standing) Proven() bool {
	return !s.CheckedAt.IsZero() && s.Cause != queue.NoConnection && !slices.Contains([]queue.State{queue.Blind, queue.Denied, queue.Unverified}, s.State)
}

// Adopted reports whether the jobs are in a table of the user's.
func (s standing) Adopted() bool { return s.Table != "" && s.Table != own.Relation.String() }

// DeadKnown reports whether the dead jobs were counted.
func (s standing) DeadKnown() bool { return s.Dead != nil }

// DeadJobs is their number.
func (s standing) DeadJobs() int { return *cmp.Or(s.Dead, new(0)) }

// byTrouble puts the worst first, and healthy queues by name, so that rows do not swap as queues work and rest.
func byTrouble(a, b standing) int {
	rank := func(s standing) int { return slices.Index([]string{"held", "warn", "bad"}, s.Tone()) }
	return cmp.Or(rank(b)-rank(a), cmp.Compare(a.Queue, b.Queue))
}

type queueRow struct {
	standing
	Spark spark
}

type queuesView struct {
	Rows     []queueRow
	Troubled int
	Hour     queues.Total
	Doubts   []string
	Default  string
}

func (c *console) queuesPage(r *http.Request) (page, error) {
	view, err := cached(r.Context(), &c.cache, "queues", c.loadQueues)
	title := "Queues"
	if view.Troubled > 0 { // A tab in the background says so too.
		title = "(" + strconv.Itoa(view.Troubled) + ") Queues"
	}
	return page{Template: "queues", Title: title, Section: "queues", View: view}, err
}

func (c *console) loadQueues(ctx context.Context) (queuesView, error) {
	view := queuesView{Default: c.Desk.Queue}
	overviews, err := explain.Queues(ctx, c.Desk.DB)
	if err != nil {
		return view, err
	}
	names, sighted := make([]string, len(overviews)), []string{""} // The queue with no name stands for all of canaryq.jobs.
	for i, overview := range overviews {
		names[i] = overview.Queue
	}
	from := sparkHour.from(time.Now())
	totals, err := queues.Totals(ctx, c.Desk.DB, names, from, sparkHour.Step)
	if err != nil {
		return view, err
	}
	for _, overview := range overviews {
		s, err := c.newStanding(ctx, overview)
		if err != nil {
			return view, err
		}
		if view.Rows = append(view.Rows, queueRow{s, newSpark(sparkHour.series(s.Queue, from, totals))}); !s.State.Healthy() {
			view.Troubled++
		}
		if s.Adopted() && s.State != queue.Blind { // The row of a blind queue says so itself.
			sighted = append(sighted, s.Queue)
		}
	}
	slices.SortFunc(view.Rows, func(a, b queueRow) int { return byTrouble(a.standing, b.standing) })
	for _, name := range sighted {
		if doubt := c.doubt(ctx, name); doubt != "" && !slices.Contains(view.Doubts, doubt) {
			view.Doubts = append(view.Doubts, doubt)
		}
	}
	view.Hour = sum(totals)
	return view, nil
}

// doubt says why the console's own role may not see every job of a queue, or is empty.
func (c *console) doubt(ctx context.Context, name string) string {
	sight, err := cached(ctx, &c.cache, "sight "+name, func(ctx context.Context) (operate.Sight, error) {
		return operate.SightOf(ctx, c.Desk.DB, name), nil
	})
	if err != nil {
		return "The check did not finish."
	}
	return sight.Doubt
}
