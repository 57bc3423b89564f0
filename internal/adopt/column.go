package adopt

import (
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// A column is what the catalog and the rows say of one. If the rows could not be read, it is as in an empty table.
type column struct {
	survey.Column

	// These are read only if it might be the status.
	values []survey.Value
	lookup []string // The keys of the table that it refers to.

	holdsTimes bool
	whole      survey.Stats // Also of the rows outside the scope.

	all, waiting, done, failed survey.Stats
	untried                    survey.Stats // Of the rows that are as their producer wrote them.

	ignored bool
	refused []Role // It is named for these, and may not take them.
}

func names(columns []*column) []string {
	return xslices.Map(columns, func(c *column) string { return c.Name })
}
