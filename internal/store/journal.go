package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/queue"
)

const (
	// A wait for a budget that is likely to be this short is made without suspending the job.
	shortWait = time.Second
	// lockedFor is how long a call is tried again while its lease's row is locked, or the database is away.
	lockedFor = 8 * time.Second
)

// A verdict is what the functions in migrations/00004_runs.sql answer.
type verdict string

const (
	stepSaved                 verdict = "saved"
	leaseLost, leaseLocked    verdict = "lost", "locked"
	tooManySteps, tooLargeRun verdict = "too many", "too large"
	eventsFull                verdict = "full"
)

// A journal is one attempt's way to its run.
type journal struct {
	writer *runWriter
	holder jobctx.Holder
	lease  time.Duration // Zero if the lease is not the caller's to renew.
}

// RunLife is the part of a job's life that tells a row of an adopted table from an earlier one with its id.
// It outlasts a retry of a dead row, as its steps must. It is empty for a job of canaryq.jobs.
func RunLife(life string) string {
	_, ofRow, _ := strings.Cut(life, "-")
	return ofRow
}

func (j journal) Holder() jobctx.Holder { return j.holder }

func (j journal) args() Args {
	return Args{"id": j.holder.ID, "token": j.holder.Token, "life": j.holder.Life}
}

// persist repeats a call that found its row locked. With again, it also outlasts a lost connection, as finished work is at stake.
func (j journal) persist(ctx context.Context, step string, again bool, call func() (verdict, error)) error {
	deadline := time.Now().Add(max(lockedFor, j.lease))
	for pause := time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		answer, err := call()
		passes := answer == leaseLocked || TimedOut(err) || again && err != nil && Classify(err).Cause == queue.NoConnection
		if !passes || time.Now().After(deadline) {
			return answer.explain(step, err)
		}
		if !wait.Sleep(ctx, pause) {
			return context.Cause(ctx)
		}
	}
}

func (v verdict) explain(step string, err error) error {
	refused, _ := errors.AsType[*pgconn.PgError](err)
	switch {
	case BadValue(err):
		return jobctx.Invalid("%s", strings.TrimPrefix(fmt.Sprintf("step %q: %s", step, refused.Message), `step "": `))
	case err != nil:
		return err
	case v == leaseLost:
		return jobctx.ErrLeaseLost
	case v == leaseLocked:
		return ErrLeaseLocked
	case v == tooManySteps:
		return jobctx.TooLarge("step %q is past the limit of 10,000 steps for a job: go on in another job", step)
	case v == tooLargeRun:
		return jobctx.TooLarge("step %q takes the outputs of the job's steps past their limit of 64 MiB: store them elsewhere and return references", step)
	default:
		return nil
	}
}

// ErrLeaseLocked says that a run could not be changed.
var ErrLeaseLocked = errors.New("another transaction holds the job's row")

func (j journal) Save(ctx context.Context, step jobctx.Step) (json.RawMessage, error) {
	if err := step.Check(); err != nil {
		return nil, err
	}
	var w *runWrite
	err := j.persist(ctx, step.Name, true, func() (verdict, error) {
		w = &runWrite{journal: j, step: step}
		j.writer.write(w)
		return w.verdict, w.err
	})
	switch {
	case err != nil:
		return nil, err
	case w.verdict == stepSaved:
		return step.Output, nil
	case w.first == nil:
		return nil, jobctx.Invalid("step %q is a wait that is not over, so it takes no output", step.Name)
	default:
		return w.first, nil
	}
}

func (j journal) Add(ctx context.Context, kind jobctx.EventKind, bodies []string) (full bool, err error) {
	err = j.persist(ctx, "", false, func() (verdict, error) {
		w := &runWrite{journal: j, kind: kind, bodies: bodies}
		j.writer.write(w)
		full = w.verdict == eventsFull
		return w.verdict, w.err
	})
	return full, err
}

func (j journal) Await(ctx context.Context, w jobctx.Wait) (output json.RawMessage, err error) {
	w.Subject = strings.TrimSpace(w.Subject)
	if err := w.Check(); err != nil {
		return nil, err
	}
	args := j.args()
	args["step"], args["kind"], args["about"] = w.Name, string(w.For), zeronull.Text(w.Subject)
	args["span"], args["units"], args["jobs"] = w.Span, w.Units, zeronull.Text(w.Jobs)
	for began := time.Now(); ; {
		var likely *time.Duration
		err = j.persist(ctx, w.Name, true, func() (answer verdict, err error) {
			err = j.writer.sql.Bind("await", nil, args).ScanRow(ctx, &answer, (*[]byte)(&output), &likely)
			return answer, err
		})
		if err != nil || output != nil || likely == nil || time.Since(began)+*likely > shortWait {
			return output, err
		}
		if !wait.Sleep(ctx, max(*likely, 0)+time.Millisecond) {
			return nil, context.Cause(ctx)
		}
	}
}

func (j journal) Correct(ctx context.Context, step string, used int64) error {
	const most = 1_000_000_000_000
	if err := jobctx.CheckName("step", step); err != nil {
		return err
	}
	if used < 0 || used > most {
		return jobctx.Invalid("step %q cannot have used %d units", step, used)
	}
	args := j.args()
	args["step"], args["units"] = step, used
	return j.persist(ctx, step, true, func() (answer verdict, err error) {
		err = j.writer.sql.Bind("correct", nil, args).ScanRow(ctx, &answer)
		return answer, err
	})
}

func (j journal) Saved(ctx context.Context, step string) (json.RawMessage, error) {
	args := LeaseArgs(Lease{ID: j.holder.ID, Token: j.holder.Token})
	args["step"] = step
	outputs, err := Rows(ctx, j.writer.sql.Bind("saved step", nil, args), pgx.RowTo[[]byte])
	if len(outputs) == 0 {
		return nil, err
	}
	return outputs[0], nil
}
