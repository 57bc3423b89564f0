package jobs

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/propagation"
)

// Enqueue adds a job and returns its id. If an unfinished job has the same
// unique key, or takes this one's place by its debounce key, it returns that
// job's id instead. The job's trace links to the span in ctx.
func Enqueue(ctx context.Context, db DB, request Request) (string, error) {
	request.traceParent = traceParent(ctx)
	named := []string{"kind => $1"}
	args := []any{request.Kind}
	for _, o := range request.options() {
		if o.name == "kind" || o.unset() {
			continue
		}
		value, err := o.value()
		if err != nil {
			return "", err
		}
		named = append(named, o.name+" => $"+strconv.Itoa(len(args)+1))
		args = append(args, value)
	}
	var id string
	err := scanOften(ctx, db, &id, "SELECT canaryq.enqueue("+strings.Join(named, ", ")+")::text", args...)
	if err != nil {
		return "", fmt.Errorf("enqueue: %w", err)
	}
	return id, nil
}

func traceParent(ctx context.Context) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier["traceparent"]
}
