package adopted

import (
	"cmp"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/observe"
)

// watcher observes a table that another program works.
func (t *Table) watcher() store.Watcher {
	return observe.Watcher{Observer: t.observer(), DueAtSQL: cmp.Or(quoted(cmp.Or(t.m.RunAt, t.m.CreatedAt)), "NULL")}
}

func quoted(column string) string {
	if column == "" {
		return ""
	}
	return mapping.Quote(column)
}
