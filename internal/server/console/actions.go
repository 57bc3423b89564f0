package console

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"

	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

func (c *console) order(r *http.Request) (outcome, error) {
	name, action := r.PathValue("name"), queue.Action(r.PathValue("order"))
	if !slices.Contains([]queue.Action{queue.ActionPause, queue.ActionResume, queue.ActionWake, queue.ActionStart, queue.ActionAck}, action) {
		return outcome{}, operate.Refuse(operate.Missing, "there is no such order")
	}
	order := queue.Control{Action: action, By: cmp.Or(field(r.PostForm, "by"), "the console"), Incident: field(r.PostForm, "incident")}
	status, err := c.Service.Order(r.Context(), name, order)
	result := outcome{page: cmp.Or(ownPage(r.PostForm.Get("back")), queueLink(name)), did: string(action)}
	if status.State == queue.NoWorker && action != queue.ActionAck {
		result.did = "deferred"
	}
	return result, err
}

func limitScope(r *http.Request) jobs.Limit {
	return jobs.Limit{Queue: r.PathValue("name"), Kind: field(r.PostForm, "kind"), PerGroup: r.PostForm.Has("per_group")}
}

func (c *console) setLimit(r *http.Request) (result outcome, err error) {
	limit := limitScope(r)
	limit.Ordered = r.PostForm.Has("ordered")
	if typed := field(r.PostForm, "concurrency"); typed != "" {
		if limit.Concurrency, err = strconv.Atoi(typed); err != nil || limit.Concurrency < 1 || limit.Concurrency > jobs.MaxLimit {
			return result, operate.Refuse(operate.Invalid, "the number of jobs at once must be 1 to %d; to run none, pause the queue", jobs.MaxLimit)
		}
	}
	if typed := field(r.PostForm, "rate"); typed != "" {
		if limit.Rate, err = jobs.ParseRate(typed); err != nil {
			return result, operate.Refuse(operate.Invalid, "%s", err)
		}
	}
	return outcome{page: queueLink(limit.Queue), did: "limited"}, c.Service.SetLimit(r.Context(), limit)
}

func (c *console) removeLimit(r *http.Request) (outcome, error) {
	limit := limitScope(r)
	return outcome{page: queueLink(limit.Queue), did: "unlimited"}, c.Service.RemoveLimit(r.Context(), limit)
}

func (c *console) runSchedule(r *http.Request) (outcome, error) {
	name := r.PathValue("name")
	added, err := c.Service.RunSchedule(r.Context(), name, r.PathValue("schedule"))
	if added == 0 {
		return outcome{page: queueLink(name), did: "merged"}, err
	}
	return outcome{page: queueLink(name), did: "ran"}, err
}
