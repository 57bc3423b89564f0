package jobs

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"go.opentelemetry.io/otel/propagation"
)

// DB is a pgx transaction, connection or pool. In a transaction, a job exists
// only if the transaction commits.
type DB interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
	Begin(ctx context.Context) (pgx.Tx, error)
}

// Enqueue adds a job and returns its id. If an unfinished job has the same
// unique key, or takes this one's place by its debounce key, it returns that
// job's id instead. The job's trace links to the span in ctx.
func Enqueue(ctx context.Context, db DB, request Request) (string, error) {
	request.traceParent = traceParent(ctx)
	named, args := []string{"kind => $1"}, []any{unprepared, request.Kind}
	for _, o := range request.options() {
		if o.name == "kind" || o.unset() {
			continue
		}
		value, err := o.value()
		if err != nil {
			return "", err
		}
		named, args = append(named, o.name+" => $"+strconv.Itoa(len(args))), append(args, value)
	}
	var id string
	err := db.QueryRow(ctx, "SELECT canaryq.enqueue("+strings.Join(named, ", ")+")::text", args...).Scan(&id)
	if err != nil {
		return "", fmt.Errorf("enqueue: %w", err)
	}
	return id, nil
}

// unprepared works behind a transaction pooler, whatever the caller's pool is set to.
const unprepared = pgx.QueryExecModeExec

func traceParent(ctx context.Context) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier["traceparent"]
}
