package jobs_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/jobs/jobstest"
)

func TestGroupParentsDebounceKeyAndExpiryAreStoredByEveryRoute(t *testing.T) {
	db, pool := setup(t)
	parents, err := jobs.EnqueueAll(t.Context(), pool, []jobs.Request{{Kind: "parent"}, {Kind: "parent"}})
	require.NoError(t, err)
	require.Equal(t, []string{"1", "2"}, parents)
	request := jobs.Request{Kind: "k", Group: " acme ", After: []string{"2", " 1", "2"},
		ExpiresAt: time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC), DebounceKey: "one"}
	_, err = jobs.Enqueue(t.Context(), pool, request)
	require.NoError(t, err)
	var line jobs.Request
	require.NoError(t,
		json.Unmarshal([]byte(`{"kind": "k", "group_key": "acme", "after": [2, "1"],
			"expires_at": "2100-01-01T00:00:00Z", "debounce_key": "many"}`), &line))
	_, err = jobs.EnqueueMany(t.Context(), pool, []jobs.Request{line})
	require.NoError(t, err)
	line.DebounceKey = "all"
	ids, err := jobs.EnqueueAll(t.Context(), pool, []jobs.Request{line, {Kind: "u", UniqueKey: "u"}, line, {Kind: "u", UniqueKey: "u"}})
	require.NoError(t, err)
	assert.Equal(t, []string{"5", "6", "5", "6"}, ids)
	assert.Equal(t, 3, db.Count(t,
		countJobs+` AND (group_key, after, expires_at, state) = ('acme', '{2,1}', '2100-01-01Z', 'waiting') AND debounce_key <> ''`))

	_, err = jobs.Enqueue(t.Context(), pool, jobs.Request{Kind: "grouped", Group: "acme", After: []string{}})
	require.NoError(t, err)
	assert.Equal(t, 1, db.Count(t, countJobs+` AND (kind, group_key, state) = ('grouped', 'acme', 'ready')`))
}

func TestASequenceKeyIsStoredByEveryRoute(t *testing.T) {
	db, pool := setup(t)
	_, err := jobs.Enqueue(t.Context(), pool, jobs.Request{Kind: "k", SequenceKey: " talk\r\n"})
	require.NoError(t, err)
	var line jobs.Request
	require.NoError(t, json.Unmarshal([]byte(`{"kind": "k", "sequence_key": "talk"}`), &line))
	_, err = jobs.EnqueueMany(t.Context(), pool, []jobs.Request{line})
	require.NoError(t, err)
	ids, err := jobs.EnqueueAll(t.Context(), pool, []jobs.Request{line, {Kind: "none", SequenceKey: " "}})
	require.NoError(t, err)
	assert.Equal(t, []string{"3", "4"}, ids)

	found := jobstest.Enqueued(t, db.Admin, jobs.Request{SequenceKey: "talk"})
	require.Len(t, found, 3)
	assert.Equal(t, []jobs.State{jobs.Ready, jobs.Waiting, jobs.Waiting}, []jobs.State{found[0].State, found[1].State, found[2].State})
	assert.Equal(t, 1, db.Count(t, countJobs+` AND sequence_key IS NULL`))
}

func TestABadGroupKeyOrDependencyIsNamed(t *testing.T) {
	db, pool := setup(t)
	for want, bad := range map[string]jobs.Request{
		"group is longer than 200":         {Kind: "k", Group: strings.Repeat("g", 201)},
		"debounce key is longer than 1000": {Kind: "k", DebounceKey: strings.Repeat("k", 1001)},
		"at most 10000 dependencies":       {Kind: "k", After: slices.Repeat([]string{"1"}, 10_001)},
		"unknown job, 987654":              {Kind: "k", After: []string{"987654"}},
		"both keys":                        {Kind: "k", UniqueKey: "a", DebounceKey: "b"},
		"sequence key is longer than 1000": {Kind: "k", SequenceKey: strings.Repeat("k", 1001)},
		"debounce key and a sequence key":  {Kind: "k", DebounceKey: "a", SequenceKey: "b"},
		"needs a debounce key":             {Kind: "k", DebounceMax: time.Second},
		"debounce_max must be":             {Kind: "k", DebounceKey: "k", DebounceMax: -time.Second},
		"unknown job, 0":                   {Kind: "k", After: []string{"0"}},
		`"first" is not a job's id`:        {Kind: "k", After: []string{"first"}},
		"expires_at is in the year":        {Kind: "k", ExpiresAt: time.Unix(1800000000000, 0)},
	} {
		_, err := jobs.Enqueue(t.Context(), pool, bad)
		require.ErrorContains(t, err, want)
		_, err = jobs.EnqueueAll(t.Context(), pool, []jobs.Request{{Kind: "good"}, bad})
		require.ErrorContains(t, err, "request 1")
		require.ErrorContains(t, err, want)
	}
	assert.Zero(t, db.Count(t, countJobs))
}

func TestMarkupDoesNotSwellARequestInMemory(t *testing.T) {
	encoded, err := jobs.Request{Kind: "k", Payload: "<&>"}.MarshalJSON()
	require.NoError(t, err)
	assert.Contains(t, string(encoded), `"<&>"`)
}
