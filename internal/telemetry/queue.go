package telemetry

import (
	"context"
	"maps"
	"slices"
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
	label       attribute.KeyValue
	instruments *instruments
	tracer      trace.Tracer // Nil when tracing is off.

	mu        sync.RWMutex
	kinds     map[string]bool
	labelSets map[kindOutcome][]metric.RecordOption
	verdict   queue.Verdict
	lastProof time.Time
}

type kindOutcome struct{ kind, outcome string }

// Queue returns the recorder of a queue that this worker serves. From the first call on, the gauges report it.
func (t *Telemetry) Queue(name string) *Queue {
	t.mu.Lock()
	defer t.mu.Unlock()
	if q := t.queues[name]; q != nil {
		return q
	}
	q := &Queue{
		label:       attribute.String("queue", name),
		instruments: t.instruments,
		kinds:       map[string]bool{},
		labelSets:   map[kindOutcome][]metric.RecordOption{},
	}
	if t.tracers != nil {
		q.tracer = t.tracers.Tracer(scope)
	}
	t.queues[name] = q
	return q
}

func (t *Telemetry) allQueues() []*Queue {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.queues))
}

// StartJob begins the trace of one attempt, which the caller ends. It is linked
// to the enqueuer's, given as a W3C traceparent, rather than part of it: a job
// may run days later, and many times.
func (q *Queue) StartJob(ctx context.Context, job jobs.Job, traceParent string) (context.Context, trace.Span) {
	if q.tracer == nil {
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
	return q.tracer.Start(ctx, "process "+job.Queue, options...)
}

// JobEnded records one attempt. Once it has met a kind and outcome, it does
// not allocate.
func (q *Queue) JobEnded(kind, outcome string, took time.Duration) {
	q.mu.RLock()
	labels, ok := q.labelSets[q.bounded(kind, outcome)]
	q.mu.RUnlock()
	if !ok {
		labels = q.addLabelSet(kind, outcome)
	}
	q.instruments.jobDuration.Record(context.Background(), took.Seconds(), labels...)
}

func (q *Queue) bounded(kind, outcome string) kindOutcome {
	if len(q.kinds) >= maxKinds && !q.kinds[kind] {
		kind = otherKind
	}
	return kindOutcome{kind, outcome}
}

func (q *Queue) addLabelSet(kind, outcome string) []metric.RecordOption {
	q.mu.Lock()
	defer q.mu.Unlock()
	e := q.bounded(kind, outcome)
	q.kinds[e.kind] = true
	label := text.Trim(e.kind, maxKindLength)
	labels := attribute.NewSet(q.label, attribute.String("kind", label), attribute.String("outcome", outcome))
	q.labelSets[e] = []metric.RecordOption{metric.WithAttributeSet(labels)}
	return q.labelSets[e]
}

// Observe takes this worker's latest verdict, which the gauges then report.
func (q *Queue) Observe(v queue.Verdict) {
	if v.CheckedAt.IsZero() {
		v.CheckedAt = time.Now()
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.verdict = v
	if v.Healthy() {
		q.lastProof = v.CheckedAt
	}
}

func (q *Queue) latest() (v queue.Verdict, lastProof time.Time) {
	q.mu.RLock()
	defer q.mu.RUnlock()
	return q.verdict, q.lastProof
}
