// Package adopted works or watches a table that canaryq does not own.
package adopted

import (
	"sync/atomic"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/observe"
	"github.com/canaryq/canaryq/internal/store/turns"
)

// Table works a table by its mapping, with leases in canaryq.leases.
// The table is never given an alias, as the scope may refer to it by name, and
// every name of ours starts with cq_ so as to hide none of its columns.
type Table struct {
	db       *store.DB
	queue    string
	revision int64
	m        mapping.Mapping

	parkedAreDue atomic.Bool
	layout       atomic.Pointer[layout] // As last read.
	groupIndex   atomic.Pointer[groupIndex]
	turns        turns.Table
	rota         turns.Rota
	cursor       cursor
	losses       losses
	stalls       stalls
	huge         observe.HugeBacklogs
}

// New returns the table of a queue, under one revision of its mapping.
func New(db *store.DB, queue string, revision int64, m mapping.Mapping) *Table {
	t := &Table{db: db, queue: queue, revision: revision, m: m, rota: turns.Rota{Queue: queue, Grouped: m.Group != ""}}
	t.turns = t.forTurns()
	return t
}

// Mapping returns how the table is used.
func (t *Table) Mapping() mapping.Mapping { return t.m }

func (t *Table) settings() store.TxSettings { return store.TxSettings{Zone: t.m.TimeZone()} }
