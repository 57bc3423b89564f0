package store

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv/variants"
)

func FuzzNoErrorQuotesAURLsPassword(f *testing.F) {
	befores := variants.Of("postgresql+psycopg://app:", `"postgres://app:`, "postgres://app:", "host=localhost password=")
	for i, after := range variants.Of("@localhost/app?schema=public&pgbouncer=true", `@localhost:5432/app"`, "/#?@localhost:x/%zz", " port=nine") {
		f.Add(befores[i], after)
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		const password = "hunter2hunter2"
		if _, err := parseURL(before + password + after); err != nil {
			require.NotContains(t, err.Error(), password)
		}
	})
}
