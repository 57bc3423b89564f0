package store_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
)

func TestAClaimFollowsAChangeOfMembershipOnceToldOfIt(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		f.onOneConnection()
		team := f.Role(t, "team")
		f.sql(`ALTER TABLE {table} ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON {table} TO ` + team + ` USING (true)`)
		f.addJobs(1)
		require.Empty(t, f.claim(1))
		f.sql(`GRANT ` + team + ` TO {worker}`)
		f.db.ForgetPlans()
		assert.Len(t, f.claim(1), 1)
	})
}

func TestAClaimOutlivesTheLossOfItsPreparedStatements(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		f.onOneConnection()
		f.addJobs(2)
		require.Len(t, f.claim(1), 1)
		var prepared int
		require.NoError(t, f.db.ScanRow(t.Context(), store.TxSettings{}, `SELECT count(*) FROM pg_prepared_statements`, nil, &prepared))
		require.Positive(t, prepared)
		require.NoError(t, f.db.Exec(t.Context(), store.TxSettings{}, `DEALLOCATE ALL`, nil))
		assert.Len(t, f.claim(1), 1)
	})
}
