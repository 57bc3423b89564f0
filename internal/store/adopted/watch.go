package adopted

import (
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/observe"
)

// watcher observes a table that another program works.
func (t *Table) watcher() store.Watcher {
	return observe.Watcher{Observer: t.observer(), DueAtSQL: t.m.DueSinceSQL(), Huge: &t.huge}
}
