package store_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/testenv"
)

func TestAMisspeltArgumentIsAnErrorAndNeverNull(t *testing.T) {
	t.Parallel()
	db := testenv.Open(t, testenv.NewMigrated(t).AdminURL)
	const sql = `SELECT @queue::text IS NULL`
	for _, settings := range []store.TxSettings{{}, {KeepPlans: true}} {
		var isNull bool
		run := func(args store.Args) error {
			statement := db.SQL(sql, args)
			statement.Settings = settings
			return statement.ScanRow(t.Context(), &isNull)
		}
		require.ErrorContains(t, run(store.Args{"qeueu": "q"}), "argument queue")
		require.ErrorContains(t, run(nil), "argument queue")
		require.NoError(t, run(store.Args{"queue": (*string)(nil), "spare": 1}))
		assert.True(t, isNull)
	}
}
