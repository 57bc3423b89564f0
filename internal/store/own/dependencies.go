package own

import (
	"cmp"
	"context"
	"time"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/wait"
)

// UnsettledSQL is true while canaryq.settle has work, on any queue. It reads two indexes that are otherwise empty.
const UnsettledSQL = `(EXISTS (SELECT FROM canaryq.dependencies WHERE parent_state = 'unknown') OR EXISTS (SELECT FROM canaryq.jobs
	WHERE told <> CASE WHEN state = ANY ('{done,dead,cancelled}') THEN state ELSE 'unfinished' END))`

// longestSkip bounds the wait for rows that a claim or a write holds for a
// moment. Those held for longer are left to the next check.
const longestSkip = 50 * time.Millisecond

// Settle releases, cancels and revives the dependants of jobs whose state has
// changed. It reports whether it stopped only to keep its transaction short.
func Settle(ctx context.Context, db *store.DB) (more bool, err error) {
	for pause := time.Millisecond; ; pause *= 2 {
		var left string
		err = db.SQL(`SELECT CASE WHEN `+UnsettledSQL+` THEN canaryq.settle() ELSE 'nothing' END`, nil).ScanRow(ctx, &left)
		if left != "locked" || pause > longestSkip || !wait.Sleep(ctx, pause) {
			return left == "more", err
		}
	}
}

// A tidyPlace is how far canaryq.tidy has come.
type tidyPlace struct {
	child, parent int64
	key           string
}

// tidy takes one step through the dependencies and debounce keys, and goes on only
// while it finds some to remove. The next pass resumes there, so a large backlog is not read at each.
func (t *Table) tidy(ctx context.Context) (more bool, err error) {
	at := cmp.Or(t.tidied.Load(), &tidyPlace{})
	var next tidyPlace
	args := store.Args{"queue": t.SQL.Queue, "child": at.child, "parent": at.parent, "key": at.key}
	err = t.SQL.DB.SQL(`SELECT * FROM canaryq.tidy(@queue, @child, @parent, @key)`, args).
		ScanRow(ctx, &next.child, &next.parent, &next.key, &more)
	if err == nil {
		t.tidied.Store(&next)
	}
	return more, err
}
