package survey

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv/variants"
)

// The expressions are as PostgreSQL prints them.
func FuzzAnyLabelIsReadFromItsConstraint(f *testing.F) {
	variants.Add(f, "pending", "it's", "a, b", "x]) y", " = 5", "= ANY (ARRAY[z])", `say "hi"`, "", "a\nb")
	f.Fuzz(func(t *testing.T, label string) {
		if !utf8.ValidString(label) || label == "done" {
			return
		}
		quoted := "'" + strings.ReplaceAll(label, "'", "''") + "'"
		column := Column{Name: "status", Default: quoted + "::text"}
		for _, expression := range []string{
			`(status = ANY (ARRAY[` + quoted + `::text, 'done'::text]))`,
			`((status)::text = ANY ((ARRAY[` + quoted + `::character varying, 'done'::character varying])::text[]))`,
			`((status = ` + quoted + `::text) OR (status = 'done'::text))`,
		} {
			require.Equal(t, []string{label, "done"}, Column{Checks: []string{expression}}.Labels(), expression)
			operator, operands := split("(" + expression + " AND (NOT paused))")
			require.Equal(t, "AND", operator)
			require.Equal(t, []string{expression, "(NOT paused)"}, operands)
		}
		value, constant := column.DefaultValue()
		require.True(t, constant)
		require.Equal(t, label, value)
	})
}
