// Package own works canaryq's own job table, canaryq.jobs.
package own

import (
	"embed"
	"sync/atomic"
	"time"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/limits"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/observe"
)

//go:embed *.sql
var files embed.FS

var templates = store.ParseTemplates(terms, files, store.SQL, limits.SQL, observe.SQL)

// Relation names the table.
var Relation = mapping.Relation{Schema: "canaryq", Name: "jobs"}

const censusFunction = "canaryq.census"

// Census counts the table's jobs as its owner.
var Census = observe.Census{Function: censusFunction, Table: Relation, Templates: templates}

// Table is one queue's part of canaryq.jobs.
type Table struct {
	store.Leases

	cursor  store.Cursor
	chooser limits.Chooser
	tidied  atomic.Pointer[tidyPlace]
}

// New returns the queue's part of the table.
func New(db *store.DB, queue string) *Table {
	t := &Table{Leases: store.NewLeases(statements(db, queue)), cursor: store.Cursor{Life: 250 * time.Millisecond}}
	t.AnyHidden = t.Observer().AnyHidden
	return t
}

func statements(db *store.DB, queue string) store.Statements {
	return store.Statements{Templates: templates, DB: db, Queue: queue}
}

func (t *Table) Observer() *observe.Observer {
	return &observe.Observer{
		SQL: t.SQL, Table: Relation, Own: true,
		CanaryName: "the canary row of canaryq.jobs", Written: []string{"state", "attempts", "lease_token"},
	}
}

func (*Table) LetsHandlersFinish() bool { return true }

// Pruner begins a pass over the queue's finished jobs.
func (t *Table) Pruner(keep store.Retention) *store.Pruner {
	return &store.Pruner{SQL: t.SQL, Keep: keep, Finally: t.tidy, Expired: []store.ExpiredRows{
		{Table: "canaryq.jobs", Where: "old done jobs", Order: "finished_at", From: "-infinity", Run: "id"},
		{Table: "canaryq.jobs", Where: "old dead jobs", Order: "finished_at", From: "-infinity", Run: "id"},
		{Table: "canaryq.jobs", Where: "old cancelled jobs", Order: "finished_at", From: "-infinity", Run: "id"},
	}}
}
