package store_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/jobs"
)

func (f scheduleFixture) saveRow(job jobs.Request, columns map[string]string) error {
	job.Kind, job.Queue = "x", queueName
	_, _, err := queues.SaveSchedule(f.t.Context(), f.admin, "s", f.times("@every 1h"), job, columns)
	f.sql(`UPDATE canaryq.schedules SET next_run_at = now()`)
	return err
}

func TestAScheduleInsertsEachTicksRowOnce(t *testing.T) {
	eachShape(t, func(t *testing.T, table *fixture) {
		f := scheduleFixture{table, queues.Timetable{DB: table.db}}
		job := jobs.Request{Payload: json.RawMessage(`{"n": 9007199254740993}`)}
		if f.create != "" {
			require.ErrorContains(t, f.saveRow(job, nil), "GRANT INSERT")
			f.sql(`GRANT INSERT ON {table} TO {worker}`)
		}
		require.NoError(t, f.saveRow(job, nil))
		require.Empty(t, f.claim(9), "the trial row is taken back")

		due := f.due()
		for range 2 {
			require.NoError(t, f.timetable.Tick(t.Context(), due, 2, time.Now().Add(time.Hour)))
		}
		claimed := f.claim(9)
		require.Len(t, claimed, 2)
		assert.Equal(t, `{"n": 9007199254740993}`, string(claimed[0].Job.Payload))
	})
}

func TestAScheduleMakesNoRowThatWouldNotRun(t *testing.T) {
	t.Parallel()
	s := letters
	s.create = `CREATE TABLE letters (id uuid PRIMARY KEY, status text NOT NULL, tries int NOT NULL, shop text, tags text[] NOT NULL);
		GRANT INSERT ON letters TO PUBLIC`
	s.mapping.IDType, s.mapping.Where = "uuid", "shop = 'it''s @north'"
	table := setup(t, s)
	f := scheduleFixture{table, queues.Timetable{DB: table.db}}
	tagged, north := jobs.Request{Payload: map[string][]string{"tags": {"a", "b"}}}, map[string]string{"shop": "it's @north"}

	assert.ErrorContains(t, f.saveRow(jobs.Request{}, north), `"tags"`)
	assert.ErrorContains(t, f.saveRow(jobs.Request{Payload: map[string]int{"tag": 1}}, north), `no column "tag"`)
	assert.ErrorContains(t, f.saveRow(jobs.Request{UniqueKey: "k"}, north), "no column for --unique-key")
	assert.ErrorContains(t, f.saveRow(tagged, nil), "would not be waiting")
	require.NoError(t, f.saveRow(tagged, north))

	f.sql(`CREATE FUNCTION fault() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
		CREATE TRIGGER fault BEFORE INSERT ON letters FOR EACH ROW EXECUTE FUNCTION fault()`)
	require.Error(t, f.timetable.Tick(t.Context(), f.due(), 1, time.Now().Add(time.Hour)))
	f.sql(`DROP FUNCTION fault CASCADE`)
	require.NoError(t, f.timetable.Tick(t.Context(), f.due(), 1, time.Now().Add(time.Hour)), "the tick is still owed")
	assert.Equal(t, 1, f.count(`tags = '{a,b}' AND status = 'new'`))

	require.NoError(t, admin.Adopt(t.Context(), f.admin, admin.Adoption{Queue: queueName, WorkerRole: f.worker, Mapping: s.mapping}))
	assert.ErrorContains(t, admin.Unadopt(t.Context(), f.admin, queueName), "schedule")
}
