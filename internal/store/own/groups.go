package own

import (
	"context"

	"github.com/canaryq/canaryq/internal/store"
)

// A Group is the unfinished jobs that name one group.
type Group struct {
	Name    string `json:"group"`
	Waiting int    `json:"waiting"` // Due or not, up to [GroupCountLimit].
	Running int    `json:"running"`
}

// GroupCountLimit is where the count of a group's waiting jobs stops.
const GroupCountLimit = 1000

// groupSurvey bounds the work of a list of groups, in rows read.
const groupSurvey = 200_000

// LargestGroups lists the groups with the most unfinished jobs. It reads a bounded
// number of rows, and reports whether that was enough to reach every group.
func (t *Table) LargestGroups(ctx context.Context, most int) (groups []Group, complete bool, err error) {
	groups, complete = []Group{}, true
	var g Group
	args := store.Args{"each": GroupCountLimit, "survey": groupSurvey, "most": most}
	err = t.SQL.Bind("largest groups", nil, args).Each(ctx, []any{&g.Name, &g.Waiting, &g.Running, &complete}, func() error {
		groups = append(groups, g)
		return nil
	})
	return groups, complete, err
}
