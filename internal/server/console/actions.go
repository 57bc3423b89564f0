package console

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"

	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

var orders = []queue.Action{queue.ActionPause, queue.ActionResume, queue.ActionWake, queue.ActionStart, queue.ActionAck}

func (c *console) order(r *http.Request) (string, error) {
	did := r.PathValue("order")
	order := queue.Control{
		Action: queue.Action(did), By: cmp.Or(field(r.PostForm, "by"), "the console"), Incident: field(r.PostForm, "incident"),
	}
	if !slices.Contains(orders, order.Action) {
		return "", refusal.Missing.Errorf("there is no such order")
	}
	status, err := c.Order(r.Context(), r.PathValue("name"), order)
	if status.State == queue.NoWorker && order.Action != queue.ActionAck {
		did = "deferred"
	}
	return backToQueue(r, did), err
}

// backToQueue leads to the page that the form names, or else to its queue's.
func backToQueue(r *http.Request, did string) string {
	return withNotice(cmp.Or(ownPage(r.PostForm.Get("back")), queueLink(r.PathValue("name"))), did, 0)
}

func limitScope(r *http.Request) jobs.Limit {
	return jobs.Limit{Queue: r.PathValue("name"), Kind: field(r.PostForm, "kind"), PerGroup: r.PostForm.Has("per_group")}
}

func (c *console) setLimit(r *http.Request) (_ string, err error) {
	limit := limitScope(r)
	limit.Ordered = r.PostForm.Has("ordered")
	if typed := field(r.PostForm, "concurrency"); typed != "" {
		limit.Concurrency, err = strconv.Atoi(typed)
		if err != nil || limit.Concurrency < 1 || limit.Concurrency > jobs.MaxLimit {
			return "", refusal.Invalid.Errorf(
				"the number of jobs at once must be 1 to %d; to run none, pause the queue", jobs.MaxLimit)
		}
	}
	if typed := field(r.PostForm, "rate"); typed != "" {
		if limit.Rate, err = jobs.ParseRate(typed); err != nil {
			return "", refusal.Invalid.Errorf("%s", err)
		}
	}
	stored, err := queues.SetLimit(r.Context(), c.DB, limit)
	if err == nil {
		c.Changed(r.Context(), "set a limit", "on", stored.Scope(), "to", stored.Bounds())
	}
	return backToQueue(r, "limited"), err
}

func (c *console) removeLimit(r *http.Request) (string, error) {
	removed, err := queues.RemoveLimit(r.Context(), c.DB, limitScope(r), queues.Bounds{})
	if err == nil {
		c.Changed(r.Context(), "removed a limit", "on", removed.Scope())
	}
	return backToQueue(r, "unlimited"), err
}

func (c *console) runSchedule(r *http.Request) (string, error) {
	added, err := c.RunSchedule(r.Context(), r.PathValue("name"), r.PathValue("schedule"))
	if added == 0 {
		return backToQueue(r, "merged"), err
	}
	return backToQueue(r, "ran"), err
}
