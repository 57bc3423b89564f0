package catalog

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv/variants"
)

func FuzzAQuotedNameIsReadAsItWasWritten(f *testing.F) {
	variants.Add(f, "jobs", "Order Items", `a"b`, "a.b", `"."`, " x ")
	f.Fuzz(func(t *testing.T, name string) {
		if name == "" || !utf8.ValidString(name) || strings.Contains(name, "\x00") {
			return
		}
		for schema, typed := range map[string]pgx.Identifier{"": {name}, name: {name, name}} {
			parts := tableName.FindStringSubmatch(typed.Sanitize())
			require.Len(t, parts, 3)
			require.Equal(t, []string{schema, name}, []string{spelling(parts[1]).name(), spelling(parts[2]).name()})
		}
	})
}
