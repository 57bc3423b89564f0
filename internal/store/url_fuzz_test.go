package store

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzNoErrorQuotesAURLsPassword(f *testing.F) {
	f.Add("postgresql+psycopg://app:", "@localhost/app?schema=public&pgbouncer=true")
	f.Add(`"postgres://app:`, `@localhost:5432/app"`)
	f.Add("postgres://app:", "/#?@localhost:x/%zz")
	f.Add("host=localhost password=", " port=nine")
	f.Fuzz(func(t *testing.T, before, after string) {
		const password = "hunter2hunter2"
		if _, err := parseURL(before + password + after); err != nil {
			require.NotContains(t, err.Error(), password)
		}
	})
}
