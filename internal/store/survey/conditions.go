package survey

import (
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/xslices"
)

// Unset returns the condition that a timestamp is NULL, or a boolean not true.
func (c Column) Unset() string {
	if c.Class == Boolean {
		return mapping.Quote(c.Name) + " IS NOT TRUE"
	}
	return mapping.Quote(c.Name) + " IS NULL"
}

// Set is the opposite of Unset.
func (c Column) Set() string {
	if c.Class == Boolean {
		return mapping.Quote(c.Name) + " IS TRUE"
	}
	return mapping.Quote(c.Name) + " IS NOT NULL"
}

// Filled returns the condition that the column is neither NULL nor blank.
func (c Column) Filled() string {
	name := mapping.Quote(c.Name)
	switch c.Class {
	case Text:
		return "octet_length(" + name + "::text) > 0"
	case JSON:
		return "CASE WHEN pg_column_size(" + name + ") < 32 THEN " + name + "::text NOT IN ('null', '{}', '[]') ELSE " + name + " IS NOT NULL END"
	}
	return name + " IS NOT NULL"
}

// Not returns the condition that another is false or NULL.
func Not(condition string) string { return "(" + condition + ") IS NOT TRUE" }

// All joins conditions with AND, leaving out empty ones.
func All(conditions ...string) string {
	conditions = xslices.Filter(conditions, func(c string) bool { return c != "" })
	if len(conditions) < 2 {
		return strings.Join(conditions, "")
	}
	return "(" + strings.Join(conditions, ") AND (") + ")"
}
