package operate

import (
	"context"
	"strings"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/health/monitor"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
)

// Visibility warns unless the role that asks is proven to see every job of a queue, without which an empty list proves nothing.
// If blind, jobs are known to be hidden. It asks the catalog,
// since a check counts only unfinished jobs and a policy may hide finished ones.
func Visibility(ctx context.Context, db *store.DB, name string) (warning string, blind bool) {
	records, err := admin.OpenRecords(ctx, db, name)
	var report doctor.Report
	if err == nil {
		report, err = queues.Table(db, records.Settings).Observer().Audit(ctx, records.DB.Role())
	}
	if err != nil {
		return "Whether role " + db.Role() + " sees every job could not be checked: " + describe(err) + ".", false
	}
	if report.Read == doctor.Full {
		return "", false
	}
	if verdict := monitor.Prove(ctx, records.DB, name); verdict.State == queue.Blind {
		return verdict.Summary, true
	}
	warning = "Role " + report.Role + " may not see every job in " + report.Table + ". " + report.Explain(doctor.Policies)
	return strings.TrimSpace(warning), false
}
