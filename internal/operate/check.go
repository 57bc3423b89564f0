package operate

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/health/explain"
	"github.com/canaryq/canaryq/internal/health/monitor"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/catalog"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/queue"
)

// Check is `canaryq check`. It judges the connection's role if that works the queue, and otherwise each role that does.
func Check(ctx context.Context, db *store.DB, name string) (queue.Verdict, error) {
	adoptions, err := admin.Mappings(ctx, db)
	if verdict, hidden := explain.HiddenTables(ctx, db, err); hidden {
		return verdict, nil
	}
	if err != nil {
		return queue.Verdict{}, err
	}
	target := auditTarget(adoptions, name)
	workers, err := catalog.Workers(ctx, db, target)
	if err != nil {
		return queue.Verdict{}, err
	}
	if target.Table == doctor.OwnJobs && slices.Contains(workers, db.Role()) {
		workers = []string{db.Role()}
	}
	verdicts := make([]queue.Verdict, len(workers))
	for i, role := range workers {
		target.Role = role
		if verdicts[i], err = checkWorker(ctx, db, name, target); err != nil {
			return queue.Verdict{}, err
		}
	}
	return queue.Worst(verdicts[0], verdicts[1:]...), nil
}

// checkWorker looks with a worker's own rights if it may. If not, the catalog says what those are.
func checkWorker(ctx context.Context, db *store.DB, name string, target doctor.Target) (queue.Verdict, error) {
	worker, err := db.As(ctx, target.Role)
	if err != nil {
		return queue.Verdict{}, err
	}
	if worker != nil && worker != db {
		return monitor.Prove(ctx, worker, name), nil
	}
	if worker == nil {
		verdict, err := auditWorker(ctx, db, target)
		if err != nil || verdict.State != "" {
			return verdict.Addressed(name), err
		}
	}
	table, err := admin.ForQueue(ctx, db, name)
	if err != nil {
		return queue.Verdict{}, err
	}
	verdict := monitor.Prove(ctx, table, name)
	if worker == nil && verdict.Healthy() {
		verdict.Role = target.Role
		verdict.Summary = "The worker's rights were read from the catalog, and the jobs as role " + table.Role() + "."
	}
	return verdict, nil
}

// auditWorker returns the verdict on the worst that the catalog shows of a worker's rights. It has no state if they will do.
func auditWorker(ctx context.Context, db *store.DB, target doctor.Target) (queue.Verdict, error) {
	var checkup doctor.Checkup
	err := db.ReadOnly(ctx, func(tx pgx.Tx) (err error) {
		checkup, err = catalog.Examine(ctx, tx, catalog.Request{Role: target.Role, Queues: []doctor.Target{target}})
		return err
	})
	if err != nil {
		return queue.Verdict{}, err
	}
	var verdicts []queue.Verdict
	for _, f := range xslices.Filter(checkup.Findings(), stopsWorker) {
		verdict := queue.Verdict{
			State: queue.Denied, Cause: queue.StatementRefused, Summary: f.Message, Fix: "See `canaryq doctor --sql`.",
			Role: target.Role, Table: target.Table.String(), CheckedAt: time.Now(),
		}
		switch {
		case f.Severity == doctor.Warning:
			verdict.State, verdict.Cause = queue.Unverified, queue.Unchecked
		case f.Topic == doctor.Policies:
			verdict.State, verdict.Cause = queue.Blind, queue.JobsHidden
		case f.Topic == doctor.Grants:
			verdict.Cause = queue.PermissionDenied
		}
		verdicts = append(verdicts, verdict)
	}
	if len(verdicts) == 0 {
		return queue.Verdict{}, nil
	}
	return queue.Worst(verdicts[0], verdicts[1:]...), nil
}

// stopsWorker counts a policy that the catalog cannot judge, since nothing else will.
func stopsWorker(f doctor.Finding) bool {
	return f.Topic != doctor.Exposure && f.Fails(f.Topic == doctor.Policies)
}
