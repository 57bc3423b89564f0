package store_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/testenv"
)

func TestCallsAndGrantsOfTheReleasedEnqueueOutliveTheUpgrade(t *testing.T) {
	t.Parallel()
	dump, err := os.ReadFile("testdata/schema_1.sql")
	require.NoError(t, err)
	db := testenv.NewDatabase(t)
	db.Exec(t, string(dump))
	anyone, granter := db.Role(t, "anyone"), db.Role(t, "granter")
	db.Exec(t, `GRANT USAGE ON SCHEMA canaryq TO PUBLIC; GRANT EXECUTE ON FUNCTION canaryq.enqueue TO PUBLIC;
		GRANT EXECUTE ON FUNCTION canaryq.enqueue TO `+granter+` WITH GRANT OPTION;
		CREATE FUNCTION public.bound() RETURNS bigint RETURN canaryq.enqueue('bound')`)
	conn, err := db.Pool(t, anyone).Acquire(t.Context())
	require.NoError(t, err)
	defer conn.Release()
	call := func() {
		_, err := conn.Exec(t.Context(), `SELECT public.bound(), canaryq.enqueue($1, '{}', 'q', NULL, now(), 1, 2, '3 s', NULL), canaryq.enqueue(kind => $1)`, "k")
		require.NoError(t, err)
	}
	before := db.Count(t, `SELECT count(*) FROM canaryq.jobs`)
	call()
	require.NoError(t, admin.Migrate(t.Context(), open(t, db.AdminURL), admin.Roles{}))
	call()
	assert.Equal(t, before+6, db.Count(t, `SELECT count(*) FROM canaryq.jobs`))
	assert.True(t, testenv.Scalar[bool](t, db, `SELECT has_function_privilege($1, 'canaryq.enqueue'::regproc, 'EXECUTE WITH GRANT OPTION')`, granter))
	assert.False(t, testenv.Scalar[bool](t, db, `SELECT has_column_privilege($1, 'canaryq.jobs', 'result', 'SELECT')`, granter),
		"a role that could only enqueue reads no result until it is named again")
}
