package main

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/testenv"
)

type adoptFixture struct {
	db     *testenv.Database
	worker string
}

// newAdoptFixture makes a table whose per-user policy hides every row from the worker.
func newAdoptFixture(t *testing.T) adoptFixture {
	t.Parallel()
	db := testenv.NewDatabase(t)
	worker := db.Role(t, "worker")
	db.Exec(t, `
		CREATE TABLE mails (id serial PRIMARY KEY, user_id text, status text DEFAULT 'pending', payload jsonb, "tries	made" int);
		INSERT INTO mails (user_id, status) VALUES ('ann', 'pending'), ('bo', 'pending'), ('bo', 'sent'), ('bo', 'draft');
		ALTER TABLE mails ENABLE ROW LEVEL SECURITY;
		CREATE POLICY own ON mails USING (user_id = current_setting('request.jwt.claim.sub', true));
		GRANT SELECT, UPDATE ON mails TO `+worker)
	return adoptFixture{db: db, worker: worker}
}

func (f adoptFixture) run(t *testing.T, code int, args ...string) testenv.Result {
	t.Helper()
	result := testenv.Run(t, testenv.Env{"CANARYQ_DATABASE_URL": f.db.AdminURL, "CANARYQ_QUEUE": "mail"}, args...)
	require.Equal(t, code, result.Code, result.Stderr)
	return result
}

func (f adoptFixture) adopt(t *testing.T, code int, args ...string) testenv.Result {
	t.Helper()
	return f.run(t, code, append([]string{"adopt", "mails", "--worker-role", f.worker}, args...)...)
}

func (f adoptFixture) mappings(t *testing.T) (adoptions []admin.Adoption) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(f.run(t, 0, "mappings", "list", "--json").Stdout), &adoptions))
	return adoptions
}

func TestAdoptShowsAMappingWithNothingInstalled(t *testing.T) {
	f := newAdoptFixture(t)
	const objects = `SELECT (SELECT count(*) FROM pg_class) + (SELECT count(*) FROM pg_proc) + (SELECT count(*) FROM pg_policy)`
	before := f.db.Count(t, objects)

	out := f.adopt(t, 0).Stdout
	for _, want := range []string{`"sent"`, `not ours   "draft"`, `tries\tmade`, "CREATE POLICY", "CREATE INDEX", "CREATE OR REPLACE TRIGGER", "2 rows are due", "--apply"} {
		assert.Contains(t, out, want)
	}

	var result adoptResult
	f.adopt(t, 2, "--scan-timeout", "500us")
	require.NoError(t, json.Unmarshal([]byte(f.adopt(t, 0, "--json", "--scan-timeout", "1d", "--where", "user_id = 'bo'").Stdout), &result))
	assert.Equal(t, new(1), result.Due)
	assert.False(t, result.Applied)

	assert.Contains(t, f.adopt(t, 1, "--apply").Stderr, "canaryq migrate")
	assert.Equal(t, before, f.db.Count(t, objects))
}

func TestMappingsAreStoredChangedAndRemoved(t *testing.T) {
	f := newAdoptFixture(t)
	f.run(t, 0, "migrate", "--worker-role", f.worker)
	assert.Equal(t, "[]\n", f.run(t, 0, "mappings", "list", "--json").Stdout)

	f.adopt(t, 0, "--apply")
	assert.Regexp(t, `mail +public.mails +work`, f.run(t, 0, "mappings", "list").Stdout)
	assert.Contains(t, f.run(t, 1, "doctor", "--sql").Stdout, `FOR SELECT TO "`+f.worker, "an administrator is shown what the worker lacks")
	assert.Contains(t, f.run(t, 0, "adopt", "--other", "held", "--apply").Stdout, `not ours   "draft", "held"`)
	assert.Contains(t, f.adopt(t, 2, "--apply", "--queue", "rival").Stderr, `queue "mail" already works`)

	f.adopt(t, 0, "--apply", "--failed", "bounced", "--payload", "none", "--ready", "pending,queued")
	adoptions := f.mappings(t)
	require.Len(t, adoptions, 1)
	assert.Equal(t, "bounced", adoptions[0].Mapping.Status.Failed)
	assert.Equal(t, []string{"pending", "queued"}, adoptions[0].Mapping.Status.Ready)
	assert.Empty(t, adoptions[0].Mapping.Payload)

	f.run(t, 2, "mappings", "remove", "")
	f.run(t, 0, "mappings", "remove", "mail")
	assert.Empty(t, f.mappings(t))
	assert.Contains(t, f.run(t, 1, "mappings", "remove").Stderr, "has no mapping")
	assert.Equal(t, 4, f.db.Count(t, `SELECT count(*) FROM mails`))
}

func TestAdoptSaysWhatIsWrongWithACall(t *testing.T) {
	f := newAdoptFixture(t)
	assert.Contains(t, f.run(t, 2, "adopt", "mails").Stderr, "--worker-role is required")
	assert.Contains(t, f.run(t, 2, "adopt", "--worker-role", f.worker).Stderr, "name the table")
	assert.Contains(t, f.adopt(t, 2, "--where", "").Stderr, "--where is empty")
	assert.Contains(t, f.adopt(t, 2, "--where", "owner = 1").Stderr, `column "owner" does not exist`)
	assert.Contains(t, f.run(t, 1, "adopt", "males", "--worker-role", f.worker).Stderr, "males does not exist")
	assert.Contains(t, f.run(t, 1, "adopt", "mails", "--worker-role", "nobody").Stderr, "nobody does not exist")
}
