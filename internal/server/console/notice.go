package console

import (
	"net/url"
	"strconv"
	"strings"
)

// withNotice is the address of a page that says what an action did. It
// carries only a word and a number, so a link cannot put its own text on a page.
func withNotice(page, did string, n int) string {
	to, query, _ := strings.Cut(page, "?")
	values, _ := url.ParseQuery(query)
	values.Set("did", did)
	values.Set("n", strconv.Itoa(n))
	return link(to, values)
}

var notices = map[string]string{
	"retried":   "Retried {jobs}.",
	"cancelled": "Cancelled {jobs}.",
	"pause":     "The queue is paused. Running jobs finish.",
	"resume":    "The queue is resumed.",
	"wake":      "The queue has looked for jobs.",
	"start":     "The queue is started.",
	"ack":       "Acknowledged. The incident stays open until the queue is healthy.",
	"deferred":  "The queue has no live worker, so this takes effect when one starts.",
	"limited":   "The limit is set.",
	"unlimited": "The limit is removed.",
	"ran":       "Enqueued the schedule's job.",
	"merged":    "Enqueued nothing: an unfinished job has the schedule's key.",
}

func notice(query url.Values) string {
	n, _ := strconv.Atoi(query.Get("n"))
	return strings.Replace(notices[query.Get("did")], "{jobs}", plural(n, "job"), 1)
}
