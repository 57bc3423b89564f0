package store_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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
		require.NoError(t, f.db.SQL(`SELECT count(*) FROM pg_prepared_statements`, nil).ScanRow(t.Context(), &prepared))
		require.Positive(t, prepared)
		require.NoError(t, f.db.SQL(`DEALLOCATE ALL`, nil).Exec(t.Context()))
		assert.Len(t, f.claim(1), 1)
	})
}
