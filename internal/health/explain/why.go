// Package explain answers an operator's questions from PostgreSQL alone: why a
// job has not run, and how every queue is doing. It changes nothing.
package explain

import (
	"context"
	"strconv"
	"time"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/observe"
	"github.com/canaryq/canaryq/internal/store/own"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

// A Question asks why a job has not run.
type Question struct {
	// Queue says which table to look in. A job of canaryq.jobs is found on any queue.
	Queue string
	ID    string
	// WithoutErrors leaves out the last error, which may quote the payload.
	WithoutErrors bool
}

// An Answer is a job's one reason, in a word and in a sentence.
type Answer struct {
	ID      string       `json:"id"`
	Queue   string       `json:"queue"`
	Kind    string       `json:"kind,omitempty"`
	Reason  queue.Reason `json:"reason"`
	Summary string       `json:"summary"`
	Fix     string       `json:"fix,omitempty"` // What to do; SQL is on lines of its own.

	Attempts  int        `json:"attempts"`
	DueAt     *time.Time `json:"due_at,omitempty"`
	LastError string     `json:"last_error,omitempty"`
	// Place counts from 1. It and ExpectedWait are zero if unknown.
	Place        int     `json:"place,omitempty"`
	ExpectedWait float64 `json:"expected_wait_seconds,omitempty"`
}

// An inquiry gathers the facts about one job.
type inquiry struct {
	Question
	db       *store.DB // With the asker's own rights.
	table    *store.DB // With those under which the asker reads the job table.
	settings queues.Settings
	verdicts []queue.Verdict // Of the live workers.
	observer *observe.Observer
	job      store.Standing
}

// Why starts from the rules that a claim follows, and adds what they cannot
// know: whether there is a worker, and whether it can see and lock the row.
func Why(ctx context.Context, db *store.DB, question Question) (Answer, error) {
	i := &inquiry{Question: question, db: db}
	answer, err := i.answer(ctx)
	if verdict, hidden := HiddenTables(ctx, db, err); hidden {
		answer, err = Answer{Reason: queue.ReasonHidden, Summary: verdict.Summary, Fix: verdict.Fix}, nil
	}
	answer.ID, answer.Queue, answer.Kind = i.ID, i.Queue, i.job.Kind
	answer.Attempts, answer.DueAt, answer.LastError = i.job.Attempts, i.job.DueAt, i.job.LastError
	return answer, err
}

func (i *inquiry) answer(ctx context.Context) (Answer, error) {
	if err := i.open(ctx); err != nil {
		return Answer{}, err
	}
	seen, err := i.read(ctx)
	switch {
	case err != nil:
		return Answer{}, err
	case !seen:
		return i.unseen(ctx)
	case i.job.Reason == queue.ReasonFinished, i.job.Reason == queue.ReasonRunning:
		return i.byRules(), nil
	}
	if answer, err := i.obstacle(ctx); err != nil || answer.Reason != "" {
		return answer, err
	}
	if i.job.Reason != queue.ReasonInLine {
		return i.byRules(), nil
	}
	if len(i.settings.Workers) == 0 {
		served, err := queues.Served(ctx, i.db)
		return i.noWorker(served), err
	}
	trouble := i.workersTrouble()
	if trouble.Reason != "" {
		return trouble, nil
	}
	place, err := i.observer.Place(ctx, i.ID)
	if err == nil && place == 0 { // It may have been claimed meanwhile.
		if _, err := i.read(ctx); err != nil || i.job.Reason != queue.ReasonInLine {
			return i.byRules(), err
		}
	}
	return i.inLine(place), err
}

// open finds the job's queue and table.
func (i *inquiry) open(ctx context.Context) error {
	records, err := admin.OpenRecords(ctx, i.db, i.Queue)
	if err != nil {
		return err
	}
	i.settings, i.table = records.Settings, records.DB
	if i.settings.Mapping == nil {
		id, err := strconv.ParseInt(i.ID, 10, 64)
		if err != nil {
			return refusal.Missing.Errorf("%q is %w, which is a number; for an adopted table, name its queue", i.ID, jobs.ErrNotAnID)
		}
		name, err := own.QueueOf(ctx, i.table, id)
		if err == nil && name != "" && name != i.Queue {
			i.Queue = name
			i.settings, err = queues.Read(ctx, i.db, name)
			if i.settings.Mapping != nil {
				i.settings = queues.Settings{Name: name} // It was adopted since, so its workers look elsewhere.
			}
		}
		if err != nil {
			return err
		}
	}
	if i.verdicts, err = queues.Verdicts(ctx, i.db, i.Queue); err != nil {
		return err
	}
	i.observer, err = queues.Account(ctx, i.table, i.settings)
	return err
}

// read applies the rules, and reports whether the asker sees the job.
func (i *inquiry) read(ctx context.Context) (bool, error) {
	job, err := i.observer.Standing(ctx, i.ID, i.settings.Handled())
	state := store.StateOf(err)
	if state == "22P02" || state == "22003" { // Not of the column's type, or beyond its range.
		return false, refusal.Missing.Errorf("%q is %w in %s", i.ID, jobs.ErrNotAnID, i.observer.TableName())
	}
	if job == nil || err != nil {
		return false, err
	}
	i.job = *job
	if i.WithoutErrors {
		i.job.LastError = ""
	}
	return true, nil
}

// unseen tells a job that is hidden from the asker from one that does not exist.
func (i *inquiry) unseen(ctx context.Context) (Answer, error) {
	role := i.table.Role()
	hidden, err := i.observer.AnyHidden(ctx, []string{i.ID})
	if err != nil && store.StateOf(err) != store.InsufficientPrivilege { // Only workers may take a census.
		return Answer{}, err
	}
	if hidden {
		return i.hidden(role, "cannot see", i.audit(ctx, role)), nil
	}
	or, job := "be past its retention", i.ID // canaryq.jobs was searched whatever the queue.
	m := i.settings.Mapping
	if m != nil {
		or, job = "have been deleted", i.ID+" of queue "+i.Queue
		if m.Where != "" {
			or += ", or be outside the queue's scope, which is " + m.Where
		}
	}
	return Answer{}, refusal.Missing.Errorf("there is no such job: role %s finds no job %s in %s. It may never have been committed, or %s",
		role, job, i.observer.TableName(), or)
}

// audit is only for wording, so the answer stands without it.
func (i *inquiry) audit(ctx context.Context, role string) doctor.Report {
	report, _ := queues.Table(i.db, i.settings).Observer().Audit(ctx, role)
	return report
}
