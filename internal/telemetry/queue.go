package telemetry

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

// Producers choose kinds, so their number and length as labels are bounded.
const (
	maxKinds      = 100
	maxKindLength = 128
	otherKind     = "other"
)

var noSpan trace.Span = noop.Span{}

// A Queue records what one worker does on one queue. It is safe for concurrent use.
type Queue struct {
	name      string
	telemetry *Telemetry

	mu        sync.Mutex
	kinds     map[string]bool
	labelSets map[kindOutcome][]metric.RecordOption

	// These are under the Telemetry's lock.
	verdict   queue.Verdict
	lastProof float64 // In Unix seconds. Zero rather than absent, so that a worker that never got to check is noticed.
}

type kindOutcome struct{ kind, outcome string }

// Queue returns the recorder of a queue that this worker serves. From the first call on, the gauges report it.
func (t *Telemetry) Queue(name string) *Queue {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.queues[name] == nil {
		t.queues[name] = &Queue{name: name, telemetry: t, kinds: map[string]bool{}, labelSets: map[kindOutcome][]metric.RecordOption{}}
	}
	return t.queues[name]
}

// StartJob begins the trace of one attempt, which the caller ends. It is linked
// to the enqueuer's, given as a W3C traceparent, rather than part of it: a job
// may run days later, and many times.
func (q *Queue) StartJob(ctx context.Context, job jobs.Job, traceParent string) (context.Context, trace.Span) {
	if q.telemetry.tracers == nil {
		return ctx, noSpan
	}
	options := []trace.SpanStartOption{trace.WithNewRoot(), trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(
		attribute.String("messaging.system", "canaryq"),
		attribute.String("messaging.operation.name", "process"),
		attribute.String("messaging.operation.type", "process"),
		attribute.String("messaging.destination.name", job.Queue),
		attribute.String("messaging.message.id", job.ID),
		attribute.String("canaryq.job.kind", job.Kind),
		attribute.Int("canaryq.job.attempt", job.Attempt),
	)}
	enqueuer := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{"traceparent": traceParent})
	if link := trace.LinkFromContext(enqueuer); link.SpanContext.IsValid() {
		options = append(options, trace.WithLinks(link))
	}
	return q.telemetry.tracers.Tracer(scope).Start(ctx, "process "+job.Queue, options...)
}

// JobEnded records one attempt. Once it has met a kind and outcome, it does
// not allocate.
func (q *Queue) JobEnded(kind, outcome string, took time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.kinds) >= maxKinds && !q.kinds[kind] {
		kind = otherKind
	}
	key := kindOutcome{kind, outcome}
	if q.labelSets[key] == nil {
		q.kinds[kind] = true
		q.labelSets[key] = []metric.RecordOption{metric.WithAttributes(attribute.String("queue", q.name),
			attribute.String("kind", text.Trim(kind, maxKindLength)), attribute.String("outcome", outcome))}
	}
	q.telemetry.jobDuration.Record(context.Background(), took.Seconds(), q.labelSets[key]...)
}

// Observe takes this worker's latest verdict, which the gauges then report.
func (q *Queue) Observe(v queue.Verdict) {
	q.telemetry.mu.Lock()
	defer q.telemetry.mu.Unlock()
	q.verdict = v
	if v.Healthy() {
		q.lastProof = float64(v.CheckedAt.UnixMilli()) / 1000
	}
}
