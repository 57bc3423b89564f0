package adopt

import (
	"regexp"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// A column is what the catalog says of one, and the values that it has if it might be the status.
type column struct {
	survey.Column

	values  []string
	lookup  []string // The keys of the table that it refers to.
	ignored bool
}

func names(columns []*column) []string {
	return xslices.Map(columns, func(c *column) string { return c.Name })
}

func (c *column) sql() string { return mapping.Quote(c.Name) }

// declared returns the values that the schema lists for a column.
func (c *column) declared() []string {
	if c.Class == survey.Boolean {
		return []string{"false", "true"}
	}
	return slices.Concat(c.Labels(), c.lookup)
}

// known returns the values that the schema, the default or the rows show.
func (c *column) known() []string {
	all := c.declared()
	if value, ok := c.DefaultValue(); ok {
		all = append(all, value)
	}
	return xslices.AppendUnique(nil, append(all, c.values...)...)
}

func enumerable(c *column) bool {
	return c.Class == survey.Text || c.Class == survey.Enum || c.Class == survey.Integer
}

// isMarker reports whether a column can be unset at first, and set later.
func isMarker(c *column) bool {
	return c.Class == survey.Boolean || c.Class == survey.Timestamp && !c.NotNull
}

var clockCall = regexp.MustCompile(
	`(?i)\b(now\(\)|(transaction|statement|clock)_timestamp\(\)|current_timestamp|localtimestamp|current_date)`)

// defaultsToNow is false for a default such as now() + '1 day'.
func defaultsToNow(c *column) bool {
	return clockCall.MatchString(c.Default) && !strings.Contains(c.Default, " + ")
}
