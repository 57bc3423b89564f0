package limits

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
)

// A Choice is the variant of choice.sql.
type Choice struct {
	Limits
	Search
}

// A Search is all that a [Choice] varies by while the limits stay the same.
type Search struct {
	// ForWorker makes a pause, a stop and the worker's kinds count. A check leaves them out.
	ForWorker bool
	// InClaim chooses nothing unless canaryq.begin_claim has found the limits to be @limits.
	InClaim    bool
	OnlyKinds  bool // As in [store.KindFilter].
	SkipLocked bool
	ByID       bool // Only the rows in @ids are offered.
}

// Most is the most jobs to choose.
func (s Search) Most() string {
	if !s.InClaim {
		return "@limit::integer"
	}
	return `(SELECT CASE WHEN coalesce(nullif(current_setting('canaryq.limits'), ''), '[]') = @limits::text
		THEN @limit::integer ELSE 0 END)`
}

// Lock is the locking clause for each read of the table, if it is to pass over locked rows.
func (s Search) Lock() string {
	if s.SkipLocked {
		return "FOR NO KEY UPDATE SKIP LOCKED"
	}
	return ""
}

// Line names the line in which a kind's groups take turns. A kind with a limit of its
// own has a line of its own, or the claims of other kinds would decide who gets its room.
func (c Choice) Line(kind string) string {
	scopes := c.Scopes(kind, "").AllGroups().OneKind()
	if len(scopes) == 0 {
		return "''"
	}
	return "coalesce(" + scopes[0].Bucket() + ", '')"
}

// Served is the group that had the last turn at a kind and level. Turns go down
// the groups' names from there, and then on from the top.
func (c Choice) Served(kind, level string) string {
	return `(coalesce(@served::jsonb ->> (` + c.Line(kind) + ` || ` + level + `), '') COLLATE "C")`
}

// viaChoose are arguments that have canaryq.choose run their statement, which keeps its plan on the server.
type viaChoose store.Args

func (a viaChoose) RewriteQuery(ctx context.Context, conn *pgx.Conn, sql string, _ []any) (string, []any, error) {
	sql, args, err := store.Args(a).RewriteQuery(ctx, conn, sql, nil)
	texts := make([]string, len(args))
	for i, arg := range args {
		if _, isList := arg.([]string); isList {
			texts[i] = fmt.Sprintf("$%d::text[]::text", i+1)
		} else {
			texts[i] = fmt.Sprintf("$%d::text", i+1)
			args[i] = fmt.Sprint(arg)
		}
	}
	return fmt.Sprintf("SELECT * FROM canaryq.choose($%d, ARRAY[%s])", len(args)+1, strings.Join(texts, ", ")), append(args, sql), err
}
