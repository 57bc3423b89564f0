package explain

import (
	"context"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/queue"
)

// obstacle tries what a claim would with each worker's rights, and answers only if none gets through.
func (i *inquiry) obstacle(ctx context.Context) (answer Answer, err error) {
	roles := xslices.Map(i.verdicts, func(v queue.Verdict) string { return v.Role })
	if len(roles) == 0 {
		if roles, err = queues.WorkerRoles(ctx, i.db, i.Queue); err != nil {
			return answer, err
		}
	}
	if len(roles) == 0 {
		roles = []string{i.table.Role()}
	}
	slices.Sort(roles)
	for _, role := range slices.Compact(roles) {
		answer, err = i.tryAs(ctx, role)
		if err != nil || answer.Reason == "" {
			break
		}
	}
	return answer, err
}

// claimLasts is longer than a claim, which holds the row for a moment too.
const claimLasts = 150 * time.Millisecond

// tryAs reads and locks the row with a role's rights. An asker who may not act as
// that role can still find a lock.
func (i *inquiry) tryAs(ctx context.Context, role string) (Answer, error) {
	db, err := i.db.As(ctx, role)
	if err != nil {
		return Answer{}, err
	}
	observer := i.observer
	if db != nil {
		if answer, seen := i.readAs(ctx, db); !seen {
			return answer, nil
		}
		observer = queues.Table(db, i.settings).Observer()
	}
	if i.job.Reason != queue.ReasonInLine {
		return Answer{}, nil
	}
	obstacle, err := observer.Obstacle(ctx, []string{i.ID})
	if obstacle == health.Locked && wait.Sleep(ctx, claimLasts) {
		obstacle, err = observer.Obstacle(ctx, []string{i.ID})
	}
	switch {
	case obstacle == health.Locked:
		holders, _ := i.observer.Holders(ctx, i.ID)
		return i.locked(holders), nil
	case db == nil, err != nil && store.Classify(err).Cause == queue.ReadOnly: // What the asker cannot do says nothing of the worker.
		return Answer{}, nil
	case store.StateOf(err) != "":
		return i.refused(role, err), nil
	case obstacle == health.Filtered:
		return i.hidden(role, "can read but cannot claim", i.audit(ctx, role)), nil
	default:
		return Answer{}, err
	}
}

func (i *inquiry) readAs(ctx context.Context, db *store.DB) (answer Answer, seen bool) {
	var job *store.Standing
	account, err := queues.Account(ctx, db, i.settings)
	if err == nil {
		job, err = account.Standing(ctx, i.ID, store.KindFilter{})
	}
	if job != nil {
		return Answer{}, true
	}
	role := db.Role()
	report := i.audit(ctx, role)
	// A policy may read a setting of the worker's session, which acting as its role does not bring along.
	works := slices.ContainsFunc(i.verdicts, func(v queue.Verdict) bool { return v.Role == role && v.Healthy() })
	if report.Read == doctor.NeedsContext && works {
		return Answer{}, false
	}
	if err != nil {
		return i.refused(role, err), false
	}
	return i.hidden(role, "cannot see", report), false
}
