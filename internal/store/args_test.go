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
		require.ErrorContains(t, db.ScanRow(t.Context(), settings, sql, store.Args{"qeueu": "q"}, &isNull), "argument queue")
		require.ErrorContains(t, db.ScanRow(t.Context(), settings, sql, nil, &isNull), "argument queue")
		require.NoError(t, db.ScanRow(t.Context(), settings, sql, store.Args{"queue": (*string)(nil), "spare": 1}, &isNull))
		assert.True(t, isNull)
	}
}
