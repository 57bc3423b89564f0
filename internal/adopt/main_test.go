package adopt_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// A fixture is a database whose schema app holds the tables of one case at a time.
type fixture struct {
	*testenv.Database
	worker, owner string
	adopter       *store.DB
	adopted       map[string]mapping.Mapping
}

func setup(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	db := testenv.NewDatabase(t)
	return &fixture{Database: db, worker: db.Role(t, "worker"), owner: db.Role(t, "owner"), adopter: testenv.Open(t, db.AdminURL)}
}

// create replaces schema app with one in which the owner has run sql.
func (f *fixture) create(t *testing.T, sql string) {
	t.Helper()
	f.Exec(t, fmt.Sprintf(`
		DROP SCHEMA IF EXISTS app CASCADE; CREATE SCHEMA app AUTHORIZATION %[1]s;
		SET LOCAL ROLE %[1]s; SET LOCAL search_path = app;
		%[3]s;
		GRANT USAGE ON SCHEMA app TO %[2]s; GRANT SELECT, UPDATE ON ALL TABLES IN SCHEMA app TO %[2]s`, f.owner, f.worker, sql))
}

func (f *fixture) prepare(t *testing.T, o adopt.Options) (adopt.Plan, error) {
	o.Queue, o.WorkerRole = "mail", f.worker
	if o.Table == "" && o.Preset == "" {
		o.Table = "app.jobs"
	}
	return adopt.Prepare(t.Context(), f.adopter, o, f.adopted)
}

func (f *fixture) plan(t *testing.T, o adopt.Options) adopt.Plan {
	t.Helper()
	plan, err := f.prepare(t, o)
	require.NoError(t, err)
	return plan
}

// summary puts all that a plan decides on one line.
func summary(plan adopt.Plan) string {
	m := plan.Mapping
	var parts []string
	add := func(name string, values ...string) {
		if value := strings.Join(values, "|"); value != "" {
			parts = append(parts, name+"="+value)
		}
	}
	for _, rule := range adopt.Rules {
		add(string(rule.Role), rule.Column(m))
	}
	add("ready", m.Status.Ready...)
	if m.Status.NullIsReady {
		add("null", "ready")
	}
	add("running", m.Status.Running)
	add("done", m.Status.Done)
	add("failed", m.Status.Failed)
	add("other", m.Status.Other...)
	if plan.Due != nil {
		add("due", fmt.Sprint(*plan.Due))
	}
	return strings.Join(parts, " ")
}

func said(plan adopt.Plan) string { return strings.Join(append(plan.Notes, plan.Warnings...), "\n") }

type columns = map[adopt.Role]string

// answered returns the options with an answer's flags added.
func answered(o adopt.Options, a adopt.Answer) adopt.Options {
	o.Columns = maps.Clone(o.Columns)
	if o.Columns == nil {
		o.Columns = columns{}
	}
	lists := map[string]*[]string{"ready": &o.Ready, "steps": &o.Steps, "other": &o.Other, "ignore": &o.Ignore, "wait-for": &o.WaitFor, "unless": &o.Unless,
		"pending": &o.Ready, "accept": &o.Accept}
	values := map[string]*string{"running": &o.Running, "done": &o.Done, "failed": &o.Failed, "zone": &o.Zone, "run-at-unit": &o.RunAtUnit, "where": &o.Where}
	switches := map[string]*bool{"keep-run-at": &o.KeepRunAt, "delete-when-done": &o.DeleteWhenDone}
	for words := a.Flags; len(words) > 0; words = words[1:] {
		name := strings.TrimPrefix(words[0], "--")
		if name == "null-is-ready" {
			o.NullIsReady = new(true)
			continue
		}
		if switches[name] != nil {
			*switches[name] = true
			continue
		}
		switch words = words[1:]; {
		case lists[name] != nil:
			*lists[name] = append(*lists[name], strings.Split(words[0], ",")...)
		case values[name] != nil:
			*values[name] = words[0]
		default:
			o.Columns[adopt.Role(name)] = words[0]
		}
	}
	return o
}

const statuses = `status text NOT NULL DEFAULT 'new' CHECK (status IN ('new', 'busy', 'done', 'failed'))`

func requireStop(t *testing.T, err error, want string) {
	t.Helper()
	require.ErrorContains(t, err, want)
	require.ErrorAs(t, err, new(*adopt.FlagError))
}

type adoptions = map[string]mapping.Mapping
