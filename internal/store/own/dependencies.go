package own

import (
	"cmp"
	"context"

	"github.com/canaryq/canaryq/internal/store"
)

// A tidyPlace is how far canaryq.tidy has come.
type tidyPlace struct {
	child, parent int64
	key           string
}

// tidy takes one step through the dependencies, keys and runs, and goes on only
// while it finds some to remove. The next pass resumes there, so a large backlog is not read at each.
func (t *Table) tidy(ctx context.Context) (more bool, err error) {
	at := cmp.Or(t.tidied.Load(), &tidyPlace{})
	var next tidyPlace
	var moreRuns bool
	args := store.Args{"queue": t.SQL.Queue, "child": at.child, "parent": at.parent, "key": at.key}
	err = t.SQL.DB.SQL(`SELECT * FROM canaryq.tidy(@queue, @child, @parent, @key), canaryq.tidy_runs()`, args).
		ScanRow(ctx, &next.child, &next.parent, &next.key, &more, &moreRuns)
	if err == nil {
		t.tidied.Store(&next)
	}
	return more || moreRuns, err
}
