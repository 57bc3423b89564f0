package jobs_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/jobs"
)

func TestJobsThatDifferOnlyInTheirPayloadsAreEachChecked(t *testing.T) {
	db, pool := setup(t)
	with := func(kind string, payloads ...string) (requests []jobs.Request) {
		for _, payload := range payloads {
			requests = append(requests, jobs.Request{Kind: kind, Payload: json.RawMessage(payload)})
		}
		return requests
	}
	_, err := jobs.EnqueueMany(t.Context(), pool, with("a", "1", "2", `"`+strings.Repeat("x", jobs.MaxPayload)+`"`))
	require.ErrorContains(t, err, "request 2")
	require.ErrorContains(t, err, "larger than 1 MiB")

	requests := append(with(" a ", "1", "null", "3"), jobs.Request{Kind: " a "})
	_, err = jobs.EnqueueMany(t.Context(), pool, append(requests, with("b", "5", "6")...))
	require.NoError(t, err)
	var stored string
	require.NoError(t, db.Admin.QueryRow(t.Context(),
		`SELECT string_agg(kind || payload, ',' ORDER BY id) FROM canaryq.jobs WHERE id <> 0`).Scan(&stored))
	assert.Equal(t, "a1,anull,a3,a{},b5,b6", stored)
}

func TestEnqueueAllGivesEachKeyItsTwinsID(t *testing.T) {
	db, pool := setup(t)
	twin, err := jobs.Enqueue(t.Context(), pool, jobs.Request{Kind: "k", UniqueKey: "taken"})
	require.NoError(t, err)
	requests := []jobs.Request{{Kind: "k", UniqueKey: "taken"}, {Kind: "k", UniqueKey: "new"}, {Kind: "k"}, {Kind: "k", UniqueKey: "new"}}
	ids, err := jobs.EnqueueAll(t.Context(), pool, requests)
	require.NoError(t, err)
	assert.Equal(t, []string{twin, "3", "4", "3"}, ids)
	assert.Equal(t, 3, db.Count(t, countJobs))

	// The twin finishes between refusing a job and being looked up.
	db.Exec(t, `CREATE FUNCTION finish() RETURNS trigger LANGUAGE plpgsql AS $$
			BEGIN UPDATE canaryq.jobs SET state = 'done' WHERE id = `+twin+`; RETURN NULL; END $$;
		CREATE TRIGGER finish AFTER INSERT ON canaryq.jobs EXECUTE FUNCTION finish()`)
	ids, err = jobs.EnqueueAll(t.Context(), pool, requests)
	require.NoError(t, err)
	assert.Equal(t, []string{"6", "3", "8", "3"}, ids)
	assert.Equal(t, 5, db.Count(t, countJobs))
}
