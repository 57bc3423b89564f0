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

// checkWorker looks with a worker's own rights if it may. The catalog says the rest: what one look does not use, or else all of them.
func checkWorker(ctx context.Context, db *store.DB, name string, target doctor.Target) (queue.Verdict, error) {
	worker, err := db.As(ctx, target.Role)
	if err != nil {
		return queue.Verdict{}, err
	}
	var checkup doctor.Checkup
	err = db.ReadOnly(ctx, func(tx pgx.Tx) (err error) {
		checkup, err = catalog.Examine(ctx, tx, catalog.Request{Role: target.Role, Queues: []doctor.Target{target}})
		return err
	})
	if err != nil {
		return queue.Verdict{}, err
	}
	if denial := denialOf(checkup.Findings(), target); worker == nil && denial.State != "" {
		return denial.Addressed(name), nil
	}
	table := worker
	if worker == nil || worker == db {
		if table, err = admin.ForQueue(ctx, db, name); err != nil {
			return queue.Verdict{}, err
		}
	}
	verdict := monitor.Prove(ctx, table, name)
	if denial := denialOf(checkup.Schema, target); verdict.Healthy() && denial.State != "" {
		return denial.Addressed(name), nil
	}
	if worker == nil && verdict.Healthy() {
		verdict.Role = target.Role
		verdict.Summary = "The worker's rights were read from the catalog, and the jobs as role " + table.Role() + "."
	}
	return verdict, nil
}

// denialOf returns the verdict on the worst of the findings about a worker's rights. It has no state if they will do.
func denialOf(findings []doctor.Finding, target doctor.Target) queue.Verdict {
	var verdicts []queue.Verdict
	for _, f := range xslices.Filter(findings, stopsWorker) {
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
		return queue.Verdict{}
	}
	return queue.Worst(verdicts[0], verdicts[1:]...)
}

// stopsWorker counts a policy that the catalog cannot judge, since nothing else will.
func stopsWorker(f doctor.Finding) bool {
	return f.Topic != doctor.Exposure && f.Fails(f.Topic == doctor.Policies)
}
