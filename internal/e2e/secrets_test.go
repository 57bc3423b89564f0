package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/worker"
)

// assertNoLeak ends every site's test. It looks in what outlives the processes;
// their output, the embedded workers' logs and the alerts are checked as they end.
func (s *site) assertNoLeak() {
	s.AssertNoLeak(s.t)
	for _, table := range []string{"workers", "incidents"} {
		var stored string // Unless the test has taken the database away.
		if s.Admin.QueryRow(context.Background(), `SELECT coalesce(json_agg(t)::text, '') FROM canaryq.`+table+` t`).Scan(&stored) == nil {
			testenv.AssertNoLeak(s.t, "canaryq."+table, stored)
		}
	}
	if !s.temporal.Running() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	// The workflow handler's workflows, which are given the payload, are on other task queues.
	listed, err := s.temporal.Client.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{
		Query: fmt.Sprintf("TaskQueue = %q", queue.ControlTaskQueue(s.queue)),
	})
	require.NoError(s.t, err)
	for _, run := range listed.GetExecutions() {
		id := run.GetExecution()
		for events := s.temporal.Client.GetWorkflowHistory(ctx, id.GetWorkflowId(), id.GetRunId(), false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
			event, err := events.Next()
			if _, deleted := errors.AsType[*serviceerror.NotFound](err); deleted {
				break
			}
			require.NoError(s.t, err)
			testenv.AssertNoLeak(s.t, "the history of "+id.GetWorkflowId(), event.String())
		}
	}
}

func TestAPastedURLAndATriggersMessageStayOutOfEveryOutput(t *testing.T) {
	s := newSite(t)
	pasted := `"` + strings.Replace(s.URL(s.role), "postgres:", "postgresql+psycopg:", 1) + `&schema=public&pgbouncer=true"`
	s.startWorker("CANARYQ_DATABASE_URL", pasted, "TEMPORAL_TLS_SERVER_NAME", "", "TEMPORAL_NAMESPACE", "default\r", "CANARYQ_STALL_AFTER", "0s")
	s.enqueue("mail", 1)
	s.awaitDoneOnce(1)

	s.sql(`CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN EXECUTE format('TABLE %I', NEW.payload ->> 'card'); END $$;
		CREATE TRIGGER tell BEFORE UPDATE ON canaryq.jobs FOR EACH ROW EXECUTE FUNCTION tell()`)
	s.enqueue("mail", 1)
	fired := s.awaitAlert("firing", func(a alert) bool { return a.Status == "firing" })
	assert.Contains(t, fired.Summary, "42P01")
	assert.Equal(t, 1, s.answered("status").Code)
}

func TestAQueueBehindAPayloadCodecCanBeRead(t *testing.T) {
	s := newSite(t)
	codec := converter.NewZlibCodec(converter.ZlibCodecOptions{AlwaysEncode: true})
	w := worker.New(s.config())
	w.Temporal = &client.Options{DataConverter: converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), codec)}
	w.Handle(worker.AnyKind, func(context.Context, jobs.Job) error { return nil })
	s.sql(blindfold)
	s.run(w)
	fired := s.awaitFiring(queue.Blind)

	server := httptest.NewServer(converter.NewPayloadCodecHTTPHandler(codec))
	defer server.Close()
	env := s.with("TEMPORAL_CODEC_ENDPOINT", server.URL, "CANARYQ_DATABASE_URL", "")
	for _, command := range []string{"incidents", "status"} {
		testenv.Eventually(t, command+" has the incident", func() bool { return strings.Contains(testenv.Run(t, env, command).Stdout, fired.Incident) })
	}
}

func TestCheckLendsAViewsOwnerNoRights(t *testing.T) {
	s := newSite(t)
	owner := s.Role(t, "owner")
	s.sql(`CREATE FUNCTION modest() RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
			IF (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) THEN RAISE 'ran as a superuser'; END IF; RETURN true; END $$;
		CREATE TABLE base (id bigint PRIMARY KEY, status text); INSERT INTO base VALUES (1, 'running'), (2, 'pending'), (3, 'done');
		CREATE VIEW tasks AS SELECT * FROM base WHERE modest(); GRANT SELECT, UPDATE ON tasks TO {worker};
		ALTER TABLE base OWNER TO ` + owner + `; ALTER VIEW tasks OWNER TO ` + owner)
	s.cliAsAdmin("adopt", "tasks", "--worker-role", s.role, "--id", "id", "--requeue-running", "--apply")
	assert.Contains(t, s.cliAsAdmin("check"), "as role "+s.role)
	assert.Contains(t, s.cliAsAdmin("jobs", "list"), "scheduled")
}
