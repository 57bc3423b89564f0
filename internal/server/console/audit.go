package console

import (
	"net/http"
	"slices"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/store/catalog"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/xslices"
)

type auditView struct {
	doctor.Checkup
	Role string // The one that was asked for, if any.
}

func (c *console) auditPage(r *http.Request) (page, error) {
	role := field(r.URL.Query(), "role")
	names, _ := queues.Names(r.Context(), c.DB) // A role that may not list them is what an audit is for.
	checkup, err := operate.Audit(r.Context(), c.DB, xslices.AppendUnique(names, c.Queue), catalog.Request{Role: role})
	slices.SortStableFunc(checkup.Reports, func(a, b doctor.Report) int { return len(b.Findings) - len(a.Findings) })
	return page{Template: "audit", Title: "Audit", View: auditView{checkup, role}}, err
}
