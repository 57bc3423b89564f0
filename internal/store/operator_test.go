package store_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/health/monitor"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/testenv"
)

// Each piece of the owner's code fails if it has a superuser's rights, or can get them back.
const ownersCode = `
	CREATE FUNCTION modest() RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
		BEGIN RESET ROLE; EXCEPTION WHEN insufficient_privilege THEN END;
		IF (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) THEN RAISE 'ran as a superuser'; END IF;
		RETURN true;
	END $$;
	CREATE FUNCTION hook() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM public.modest(); RETURN NEW; END';`

func TestAnOperatorLendsATablesOwnerNoRights(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.sql(ownersCode + `CREATE TABLE base (id bigint PRIMARY KEY, status text, kind text);
		INSERT INTO base VALUES (1, 'busy', 'mail');
		CREATE VIEW tasks AS SELECT * FROM base WHERE modest();
		CREATE CONSTRAINT TRIGGER hook AFTER UPDATE ON base INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION hook();
		ALTER TABLE base OWNER TO {owner}; ALTER VIEW tasks OWNER TO {owner}; GRANT SELECT, UPDATE ON tasks TO {worker}`)
	_, err := f.Admin.Exec(t.Context(), `TABLE tasks`)
	require.ErrorContains(t, err, "ran as a superuser")

	require.NoError(t, admin.Adopt(t.Context(), f.admin, admin.Adoption{Queue: queueName, WorkerRole: f.worker, RequeueRunning: true, Mapping: mapping.Mapping{
		Table: mapping.Relation{Schema: "public", Name: "tasks"}, ID: "id", IDType: "bigint", Kind: "kind",
		Status: mapping.Status{Column: "status", Ready: []string{"new"}, Running: "busy", Done: "ok", Failed: "bad"},
	}}))
	reader, err := admin.ForQueue(t.Context(), f.admin, queueName)
	require.NoError(t, err)
	verdict := monitor.Prove(t.Context(), reader, queueName)
	assert.True(t, verdict.Healthy(), verdict.Summary)
	assert.Equal(t, f.worker, verdict.Role)

	f.connect(f.URL(f.worker))
	f.sweep()
	claimed := f.claim(1)
	require.Len(t, claimed, 1)
	require.Equal(t, recorded, f.finish(claimed[0], store.Dead, 0))

	records, err := admin.OpenRecords(t.Context(), f.admin, queueName)
	require.NoError(t, err)
	dead, err := records.List(t.Context(), admin.Filter{State: "dead", Limit: 9})
	require.NoError(t, err)
	require.Len(t, dead, 1)
	assert.Equal(t, "mail", dead[0].Kind)
	retried, err := records.Repair(t.Context(), admin.Retry, admin.Filter{State: "dead"})
	require.NoError(t, err)
	assert.Equal(t, 1, retried)
	assert.Equal(t, 1, f.Count(t, `SELECT count(*) FROM base WHERE status = 'new'`))
}

func TestAnOperatorLendsANewOwnerOfTheJobsNoRights(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.addJobs(1)
	f.sql(ownersCode + `ALTER TABLE {table} OWNER TO {worker};
		CREATE TRIGGER hook BEFORE INSERT OR UPDATE ON {table} FOR EACH ROW EXECUTE FUNCTION hook()`)
	require.NoError(t, testenv.Migrate(t.Context(), f.admin, admin.Roles{}))
	records, err := admin.OpenRecords(t.Context(), f.admin, queueName)
	require.NoError(t, err)
	cancelled, err := records.Repair(t.Context(), admin.Cancel, admin.Filter{})
	require.NoError(t, err)
	assert.Equal(t, 1, cancelled)

	f.sql(`ALTER TABLE {table} OWNER TO {owner}`)
	_, err = admin.ForQueue(t.Context(), f.admin, queueName)
	assert.ErrorContains(t, err, "OWNER TO")
}

func TestAnyStoredTimeCanBeListedAndReported(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.sql(`INSERT INTO canaryq.jobs (queue, kind, run_at, created_at, finished_at) SELECT 'q', 'q', at, at, at
		FROM unnest(ARRAY[to_timestamp(1800000000000), '0044-03-15 BC', 'infinity', '-infinity']) at`)
	records, err := admin.OpenRecords(t.Context(), f.admin, queueName)
	require.NoError(t, err)
	found, err := records.List(t.Context(), admin.Filter{Limit: 9})
	require.NoError(t, err)
	require.Len(t, found, 4)
	assert.Equal(t, 9999, found[3].RunAt.Year())
	_, err = json.Marshal([]any{found, monitor.Prove(t.Context(), f.db, queueName), f.claim(9)})
	assert.NoError(t, err)
}
