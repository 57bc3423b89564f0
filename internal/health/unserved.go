package health

import (
	"fmt"

	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

// Unserved is the verdict on a queue that has due jobs and no live worker, given the queues that have one.
func Unserved(name string, due int, served []string) queue.Verdict {
	verdict := queue.Verdict{
		State: queue.Stalled, Cause: queue.Unserved, Counts: queue.Counts{Due: due},
		Summary: fmt.Sprintf("Queue %s has %s, and no live worker serves it.", name, count(due, queue.CountLimit, "due job")),
		Fix:     fmt.Sprintf("Start one with `canaryq worker --queue %s`, or remove the jobs.", name),
	}
	if near := text.NearMiss(name, served); near != "" {
		verdict.Summary += fmt.Sprintf(" Workers serve %s: is the name mistyped?", near)
		verdict.Fix = fmt.Sprintf("If so, correct the producer, and enqueue the jobs again on %s; `canaryq jobs cancel --all --queue %s` removes them here. "+
			"If not, start a worker with `canaryq worker --queue %[2]s`.", near, name)
	}
	return verdict
}
