package store_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/catalog"
	"github.com/canaryq/canaryq/internal/testenv"
)

func TestAnUpgradeLetsUnnamedRolesDoWhatTheyCouldAndNoMore(t *testing.T) {
	eachRelease(t, func(t *testing.T, f *fixture) {
		worker, loader, clerk := f.Role(t, "worker"), f.Role(t, "loader"), f.Role(t, "clerk")
		f.sql(`GRANT USAGE ON SCHEMA canaryq TO ` + worker + `, ` + loader + `, ` + clerk + `;
			GRANT ALL ON ALL TABLES IN SCHEMA canaryq TO ` + worker + `; GRANT ALL ON ALL FUNCTIONS IN SCHEMA canaryq TO ` + worker + `;
			GRANT EXECUTE ON FUNCTION canaryq.enqueue TO ` + loader + `, ` + clerk + `; GRANT EXECUTE ON FUNCTION canaryq.enqueue_many TO ` + loader)
		stagingIsNew := testenv.Scalar[bool](t, f.Database, `SELECT to_regproc('canaryq.stage_jobs') IS NULL`)
		db := testenv.Open(t, f.AdminURL)
		require.NoError(t, testenv.Migrate(t.Context(), db, admin.Roles{}))

		var after doctor.Installation
		require.NoError(t, db.ReadOnly(t.Context(), func(tx pgx.Tx) (err error) {
			after, err = catalog.ReadInstallation(t.Context(), tx, "")
			return err
		}))
		assert.Subset(t, after.Roles[worker].Rights, doctor.WorkerRights)
		enqueues := []doctor.Right{{Privilege: "USAGE"}, {Privilege: "EXECUTE", Name: "enqueue"}}
		assert.ElementsMatch(t, enqueues, after.Roles[clerk].Rights)
		bulk := doctor.BulkRights[:1] // Where the others were there already, it had been left without them.
		if stagingIsNew {
			bulk = doctor.BulkRights
		}
		assert.ElementsMatch(t, append(enqueues, bulk...), after.Roles[loader].Rights)
	})
}
