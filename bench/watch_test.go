package main

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/bench/workload"
	"github.com/canaryq/canaryq/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// It is here because only this module may import River.
func TestAWatcherAlertsWhenARealRiverWorkerGoesBlind(t *testing.T) {
	db := testenv.NewDatabase(t)
	role := db.Role(t, "river")
	_, err := must(rivermigrate.New(riverpgxv5.New(db.Admin), &rivermigrate.Config{Logger: quiet})).Migrate(t.Context(), rivermigrate.DirectionUp, nil)
	require.NoError(t, err)
	db.Exec(t, "GRANT ALL ON ALL TABLES IN SCHEMA public TO "+role+"; GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO "+role)
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(context.Context, *river.Job[workload.Args]) error { return nil }))
	riverWorker := must(river.NewClient(riverpgxv5.New(db.Pool(t, role)), &river.Config{
		Workers: workers, Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 5}}, Logger: quiet,
	}))
	require.NoError(t, riverWorker.Start(context.Background()))
	defer func() { assert.NoError(t, riverWorker.Stop(context.Background())) }()

	type alert struct{ State, Summary, Fix string }
	alerts := make(chan alert, 10)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var received alert
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&received))
		alerts <- received
	}))
	defer hook.Close()
	env := testenv.Env{
		"CANARYQ_DATABASE_URL": db.AdminURL, "CANARYQ_QUEUE": testenv.Name(t), "TEMPORAL_ADDRESS": testenv.Temporal(t).Address,
		"CANARYQ_ALERT_WEBHOOK_URL": hook.URL, "CANARYQ_HTTP_ADDRESS": "off",
	}
	for _, call := range [][]string{{"migrate"}, {"adopt", "--watch", "--preset", "river", "--apply"}} {
		result := testenv.Run(t, env, append(call, "--worker-role", role)...)
		require.Zero(t, result.Code, result.Stderr)
	}
	env["CANARYQ_DATABASE_URL"] = db.URL(role)
	testenv.Start(t, env, "worker")

	producer := must(river.NewClient(riverpgxv5.New(db.Admin), &river.Config{Logger: quiet}))
	completed := func(n int) func() bool {
		return func() bool { return db.Count(t, `SELECT count(*) FROM river_job WHERE state = 'completed'`) == n }
	}
	must(producer.Insert(t.Context(), workload.Args{}, nil))
	testenv.Eventually(t, "River works a job", completed(1))
	testenv.Eventually(t, "the watcher proves sight", func() bool { return testenv.Run(t, env, "status").Code == 0 })
	require.Empty(t, alerts)

	db.Exec(t, `ALTER TABLE river_job ENABLE ROW LEVEL SECURITY; CREATE POLICY per_user ON river_job USING (args ->> 'user' = current_setting('app.user', true))`)
	must(producer.Insert(t.Context(), workload.Args{}, nil))
	select {
	case fired := <-alerts:
		assert.Equal(t, "blind", fired.State)
		assert.Contains(t, fired.Summary, "per_user")
		assert.True(t, completed(1)(), "River has not seen the job")
		_, cure, _ := strings.Cut(fired.Fix, "\n")
		db.Exec(t, cure)
	case <-time.After(time.Minute):
		t.Fatal("no alert")
	}
	testenv.Eventually(t, "the alert's fix cures River", completed(2))
}
