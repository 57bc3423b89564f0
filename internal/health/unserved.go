package health

import (
	"fmt"
	"strings"

	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

// Unserved is the verdict on a queue that has due jobs or overdue schedules and no live worker, given the queues that have one.
func Unserved(name string, due int, overdue []Overdue, served []string) queue.Verdict {
	var has, removals []string
	if due > 0 {
		has = append(has, count(due, queue.CountLimit, "due job"))
		removals = append(removals, "`canaryq jobs cancel --all --queue "+name+"` removes the jobs")
	}
	if len(overdue) > 0 {
		has = append(has, count(len(overdue), HeadLength, "overdue schedule"))
		removals = append(removals, "`canaryq schedule list --queue "+name+"` shows the schedules to remove")
	}
	start, removal := "`canaryq worker --queue "+name+"`", strings.Join(removals, ", and ")
	verdict := queue.Verdict{
		State: queue.Stalled, Cause: queue.Unserved, Counts: queue.Counts{Due: due},
		Summary: fmt.Sprintf("Queue %s has %s, and no live worker serves it.", name, strings.Join(has, " and ")),
		Fix:     fmt.Sprintf("Start one with %s, or remove the work.", start),
	}
	near := text.NearMiss(name, served)
	if near != "" {
		verdict.Summary += fmt.Sprintf(" Workers serve %s: is the name mistyped?", near)
		verdict.Fix = fmt.Sprintf("If so, correct the producer, and add the work again on %s. Here, %s. If not, start a worker with %s.",
			near, removal, start)
	}
	return verdict
}
