package adopted

import "github.com/canaryq/canaryq/internal/store"

// watcher observes a table that another program works.
func (t *Table) watcher() store.Observer { return t.observer() }
