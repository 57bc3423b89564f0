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

// Visibility is whether the role that asks sees every job of a queue. If it may not, an empty list proves nothing.
type Visibility struct {
	// Warning says why it may not, and is empty if it is proven to.
	Warning string
	// Blind means that jobs are known to be hidden from it.
	Blind bool
}

// VisibilityOf asks the catalog, since a check counts only unfinished jobs and a policy may hide finished ones.
func VisibilityOf(ctx context.Context, db *store.DB, name string) Visibility {
	records, err := admin.OpenRecords(ctx, db, name)
	var report doctor.Report
	if err == nil {
		report, err = queues.Table(db, records.Settings).Observer().Audit(ctx, records.DB.Role())
	}
	if err != nil {
		return Visibility{Warning: "Whether role " + db.Role() + " sees every job could not be checked: " + describe(err) + "."}
	}
	if report.Read == doctor.Full {
		return Visibility{}
	}
	if verdict := monitor.Prove(ctx, records.DB, name); verdict.State == queue.Blind {
		return Visibility{Warning: verdict.Summary, Blind: true}
	}
	warning := "Role " + report.Role + " may not see every job in " + report.Table + ". " + report.Explain(doctor.Policies)
	return Visibility{Warning: strings.TrimSpace(warning)}
}
