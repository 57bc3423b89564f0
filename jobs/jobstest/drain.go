package jobstest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/canaryq/canaryq/internal/engine"
	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/jobs"
)

// Handlers has a handler for each kind. The one for "" takes all other kinds.
type Handlers map[string]jobs.Handler

const (
	// patience is how long Drain waits for a job that cannot start.
	patience = 30 * time.Second
	// forever is the retention, so that no finished job is removed.
	forever = 100 * 365 * 24 * time.Hour
)

// Drain works the queues, or "default", with a worker's own engine and no Temporal,
// until no job is running or due. It returns the queues' jobs, oldest first.
//
// Each queue runs one job at a time, and a failed one is retried at once. Jobs that
// handlers enqueue run too. Those due later, snoozed ones among them, are left.
// The test ends if a due job has no handler, or stays unable to start.
func Drain(t testing.TB, databaseURL string, handlers Handlers, queueNames ...string) []Stored {
	t.Helper()
	if len(queueNames) == 0 {
		queueNames = []string{"default"}
	}
	db, err := store.Open(t.Context(), databaseURL)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	options := engine.Options{
		Shared: engine.NewShared(engine.DefaultPayloadMemory), Keep: store.Retention{Done: forever, Dead: forever}, Worker: "jobstest",
		Concurrency: 1, MaxAttempts: rules.DefaultMaxAttempts, Lease: time.Minute, JobTimeout: 10 * time.Minute, Routes: engine.Routes{},
		Logger: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})), Observer: unobserved{},
	}
	for kind, handler := range handlers {
		options.Routes[kind] = engine.Route{Handler: handler, Retry: noBackoff}
	}
	if err := drain(t.Context(), db, queueNames, options); err != nil {
		t.Fatal(err)
	}
	return slices.DeleteFunc(Enqueued(t, db, jobs.Request{}), func(job Stored) bool { return !slices.Contains(queueNames, job.Queue) })
}

func drain(ctx context.Context, db *store.DB, names []string, options engine.Options) error {
	if err := db.CheckSchema(ctx); err != nil {
		return err
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var engines []*engine.Engine
	for _, name := range names {
		settings, err := queues.Read(ctx, db, name)
		if err != nil {
			return err
		}
		if settings.Mapping != nil {
			return fmt.Errorf("queue %s works an adopted table, and Drain works only canaryq.jobs", name)
		}
		options.Source = source{queues.Table(db, settings)}
		e := engine.New(options)
		engines = append(engines, e)
		running.Go(func() { e.Run(ctx, 0) })
	}
	return awaitEnd(ctx, db, names, engines)
}

// leftSQL finds one job that is running or due. It prefers a running one, and then one that has a handler.
// It goes by the clock, since a job that was released after this transaction began is due later than now().
const leftSQL = `SELECT coalesce(id, 0), coalesce(kind, ''), coalesce(state, ''), unsettled,
		(SELECT count(*) FROM canaryq.jobs WHERE finished_at IS NOT NULL)
	FROM (SELECT ` + store.UnsettledSQL + ` OR ` + store.WakeupIsDueSQL + ` AS unsettled) graphs
	LEFT JOIN (SELECT id, kind, state FROM canaryq.jobs
		WHERE queue = ANY ($1) AND (state = 'running' OR state IN ('ready', 'scheduled') AND run_at <= clock_timestamp())
		ORDER BY state <> 'running', kind <> ALL ($2) LIMIT 1) job ON true`

func awaitEnd(ctx context.Context, db *store.DB, names []string, engines []*engine.Engine) error {
	var finished int
	for moved := time.Now(); wait.Sleep(ctx, 5*time.Millisecond); {
		var id, nowFinished int
		var kind string
		var state jobs.State
		var unsettled bool
		err := db.QueryRow(ctx, leftSQL, pgx.QueryExecModeExec, names, engines[0].Routes.Kinds()).
			Scan(&id, &kind, &state, &unsettled, &nowFinished)
		if nowFinished != finished {
			finished = nowFinished
			moved = time.Now()
		}
		switch {
		case err != nil || id == 0 && !unsettled:
			return err
		case id != 0 && !unsettled && state != jobs.Running && !engines[0].Handles(kind):
			return fmt.Errorf("job %d is due, but there is no handler for its kind, %q", id, kind)
		case time.Since(moved) > patience && state != jobs.Running:
			return fmt.Errorf("no job has finished for %s, and job %d is %s: "+
				"is its queue paused or limited, or its handler unavailable?", patience, id, state)
		}
		for _, e := range engines { // There is no monitor and no listener to wake them.
			e.Promote()
		}
	}
	return errors.New("the test ended before its jobs did")
}

type source struct{ table store.Table }

func (s source) Table() (store.Table, bool) { return s.table, true }
func (source) Held() bool                   { return false }

type unobserved struct{}

func (unobserved) StartJob(ctx context.Context, _ jobs.Job, _ string) (context.Context, trace.Span) {
	return ctx, noop.Span{}
}
func (unobserved) JobEnded(string, string, time.Duration) {}
