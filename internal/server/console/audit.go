package console

import (
	"context"
	"net/http"
	"slices"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/store/catalog"
	"github.com/canaryq/canaryq/internal/xslices"
)

type auditView struct {
	doctor.Checkup
	// Role is the one that was asked for, and Own the console's.
	Role, Own        string
	Errors, Warnings int
	Fix              string
}

func (c *console) auditPage(r *http.Request) (page, error) {
	role := field(r.URL.Query(), "role")
	view, err := cached(r.Context(), &c.cache, "audit "+role, func(ctx context.Context) (auditView, error) {
		names, _ := c.Service.QueueNames(ctx) // A role that may not list them is what an audit is for.
		names = xslices.AppendUnique(names, c.Service.Queue)
		checkup, err := operate.Audit(ctx, c.Service.DB, names, catalog.Request{Role: role})
		slices.SortStableFunc(checkup.Reports, func(a, b doctor.Report) int { return len(b.Findings) - len(a.Findings) })
		view := auditView{
			Checkup: checkup, Role: role, Own: c.Service.DB.Role(),
			Errors: checkup.Count(doctor.Error), Warnings: checkup.Count(doctor.Warning),
		}
		if checkup.Fixable() {
			view.Fix = checkup.Script()
		}
		return view, err
	})
	return page{Template: "audit", Title: "Audit", Section: "audit", View: view}, err
}
