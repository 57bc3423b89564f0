package survey

import (
	"regexp"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/xslices"
)

// These match expressions as PostgreSQL prints them, not as people type them.
var (
	constant = regexp.MustCompile(`^\(*(?:'((?:[^']|'')*)'|(-?\d+|true|false))(?:\)*::[^']+)?$`)
	// A comparison with a list or a constant; or else any string, so that none is found inside one.
	comparison = regexp.MustCompile(`= ANY \(+(?:ARRAY\[((?:'[^']*'|[^'])*?)\]\)|'\{((?:[^']|'')*)\}')` +
		`|( = \(*(?:(?:'[^']*')+|\d+))|'[^']*'`)
	arrayElement = regexp.MustCompile(`(?:^|, ?)\(*(?:'((?:[^']|'')*)'|"([^"]*)"|([\w-]+))`)
)

// DefaultValue returns the column's default if that is a constant.
func (c Column) DefaultValue() (string, bool) {
	values := captures(constant, c.Default)
	return strings.Join(values, ""), len(values) > 0
}

// Labels returns the values that an enum or a CHECK lists for the column.
func (c Column) Labels() []string {
	if c.Class == Enum {
		return c.Enum
	}
	var labels []string
	for _, expression := range slices.Concat(c.Checks, c.DomainChecks) {
		for _, match := range comparison.FindAllStringSubmatch(expression, -1) {
			labels = xslices.AppendUnique(labels, captures(arrayElement, match[1]+match[2]+strings.TrimPrefix(match[3], " = "))...)
		}
	}
	return labels
}

// captures returns, for each match, the one group that took part.
func captures(pattern *regexp.Regexp, expression string) []string {
	return xslices.Map(pattern.FindAllStringSubmatch(expression, -1), func(groups []string) string {
		return strings.ReplaceAll(strings.Join(groups[1:], ""), "''", "'")
	})
}
