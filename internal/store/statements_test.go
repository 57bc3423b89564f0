package store_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/queues"
)

var saveStatements = flag.Bool("save-statements", false, "rewrite testdata/statements")

var exampleTasks = shape{
	name: "adopted", table: "public.tasks",
	create: `CREATE TABLE tasks (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, status text NOT NULL DEFAULT 'new', kind text DEFAULT 'mail',
		tenant text DEFAULT 'acme', payload jsonb, priority int DEFAULT 0, attempts int DEFAULT 0, run_at timestamptz DEFAULT now(), error text)`,
	mapping: mapping.Mapping{
		Table: mapping.Relation{Schema: "public", Name: "tasks"}, ID: "id", IDType: "bigint",
		Status:  mapping.Status{Column: "status", Ready: []string{"new"}, Running: "running", Done: "done", Failed: "failed"},
		Payload: "payload", PayloadFormat: mapping.PayloadJSON, Kind: "kind", Priority: "priority", RunAt: "run_at",
		Attempts: "attempts", Error: "error",
	},
	add: `INSERT INTO tasks (payload) SELECT $2::jsonb FROM generate_series(1, $1::int)`,
}

// The examples in testdata/statements are what a worker sends, and PostgreSQL runs them as they are written there.
func TestTheExampleStatementsAreThoseThatRun(t *testing.T) {
	t.Parallel()
	grouped, watched := exampleTasks, exampleTasks
	grouped.name, grouped.mapping.Group = "adopted_groups", "tenant"
	grouped.create += ";" + grouped.mapping.SuggestedIndex(grouped.mapping.Group)
	watched.name, watched.mapping.Watch = "watched", true
	watched.mapping.Watching = mapping.Watching{Lane: "tenant", Reading: mapping.Reading{Ranges: []mapping.Range{
		{Rows: mapping.Rows{Where: "status = 'new'"}, Keys: []string{"tenant"}, Due: "run_at <= now()", Order: "run_at"},
	}}}
	for s, work := range map[*shape]func(*fixture){&own: workInEveryWay, &exampleTasks: workInEveryWay, &grouped: workUnderLimits, &watched: watch} {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			f := setup(t, *s)
			examples := &examples{scripts: map[string][]string{}}
			require.NoError(t, f.db.Trace(t.Context(), examples))
			f.addJobs(200)
			work(f)

			worker := f.Pool(t, f.worker)
			folder := filepath.Join("testdata", "statements", s.name)
			if *saveStatements {
				require.NoError(t, os.RemoveAll(folder))
				require.NoError(t, os.MkdirAll(folder, 0o755))
			}
			for name, scripts := range examples.scripts {
				path, text := filepath.Join(folder, strings.ReplaceAll(name, " ", "_")+".sql"), strings.Join(scripts, "\n")
				if *saveStatements {
					require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
				}
				saved, err := os.ReadFile(path)
				require.NoError(t, err, "run this test with -save-statements")
				assert.Equal(t, string(saved), text, "run this test with -save-statements")
				_, err = worker.Exec(t.Context(), asPsqlSends(string(saved)))
				assert.NoError(t, err, path)
			}
			files, err := os.ReadDir(folder)
			require.NoError(t, err)
			assert.Len(t, files, len(examples.scripts), "an example is of a statement that no longer runs")
		})
	}
}

func workInEveryWay(f *fixture) {
	ctx := f.t.Context()
	claimed := f.claim(50)
	job := claimed[0]
	f.load(claimed[:1])
	f.renew(job)
	f.succeeds(f.jobs.SetCrashes(ctx, job.Lease(), 3))
	f.succeeds(f.jobs.SaveCheckpoint(ctx, job, []byte("1")))
	for i, ending := range []store.Ending{store.Done, store.Retry, store.Dead, store.Released, store.Later} {
		require.Equal(f.t, recorded, f.finish(claimed[i], ending, time.Hour))
	}
	var successes []store.Outcome
	for _, job := range claimed[5:] {
		successes = append(successes, store.Outcome{Lease: job.Lease(), Row: job.Row})
	}
	f.jobs.Finish(ctx, successes)
	f.sweep()
	f.prune()
	f.succeeds(f.jobs.Observer().CanaryIsUnlockable(ctx))
	f.succeeds(f.jobs.Observer().OddRows(ctx, nil))
	workUnderLimits(f)
}

func workUnderLimits(f *fixture) {
	ctx := f.t.Context()
	limits := `SELECT canaryq.set_limit('q', concurrency => 50); SELECT canaryq.set_limit('q', kind => 'mail', rate => 10, per => '1 second');`
	if f.create == "" || f.mapping.Group != "" {
		limits += `SELECT canaryq.set_limit('q', per_group => true, concurrency => 5); SELECT canaryq.set_limit('q', 'report', ordered => true)`
	}
	f.sql(limits)
	f.look()
	require.NotEmpty(f.t, f.claim(1))
	f.succeeds(f.jobs.Observer().LongestHold(ctx))
	settings, err := queues.Read(ctx, f.db, queueName)
	require.NoError(f.t, err)
	account, err := queues.Account(ctx, f.db, settings)
	require.NoError(f.t, err)
	f.succeeds(account.Standing(ctx, "100", store.KindFilter{}))
	f.succeeds(account.Place(ctx, "100"))
}

func watch(f *fixture) {
	f.look()
	f.succeeds(f.jobs.Observer().Running(f.t.Context()))
}

func (f *fixture) succeeds(_ any, err error) {
	f.t.Helper()
	require.NoError(f.t, err)
}

// examples is a tracer that makes a script for psql of each template's statements.
type examples struct {
	scripts map[string][]string
	seen    []string
}

func (*examples) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}
func (*examples) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData)     {}
func (*examples) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}
func (*examples) TraceBatchEnd(context.Context, *pgx.Conn, pgx.TraceBatchEndData)     {}

func (e *examples) TraceBatchStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceBatchStartData) context.Context {
	for _, query := range data.Batch.QueuedQueries {
		first, sql, _ := strings.Cut(query.SQL, "\n")
		name, isTemplate := strings.CutPrefix(first, "-- ")
		if isTemplate && !slices.Contains(e.seen, sql) {
			e.seen = append(e.seen, sql)
			e.scripts[name] = append(e.scripts[name], script(sql, reflect.ValueOf(query.Arguments[0])))
		}
	}
	return ctx
}

var (
	namedArgument = regexp.MustCompile(`(?m)^\s*--.*|@\w+`)
	notCode       = regexp.MustCompile(`'[^']*'|"[^"]*"|--.*`)
	setCommand    = regexp.MustCompile(`(?m)^\\set (\w+) (.*)$`)
)

func script(sql string, args reflect.Value) string {
	var variables []string
	sql = namedArgument.ReplaceAllStringFunc(sql, func(match string) string {
		name, isArgument := strings.CutPrefix(match, "@")
		if !isArgument {
			return match
		}
		variables = append(variables, fmt.Sprintf("\\set %s '%s'\n", name, exampleValue(name, args.MapIndex(reflect.ValueOf(name)).Elem())))
		return ":'" + name + "'"
	})
	slices.Sort(variables)
	begin := "BEGIN;\n"
	if strings.Contains(sql, "current_setting('canaryq.") {
		begin += "SELECT canaryq.begin_claim('q', true), set_config('canaryq.chosen', '{}', true);\n"
	}
	return strings.Join(slices.Compact(variables), "") + begin + indent(sql) + ";\nROLLBACK;\n"
}

// exampleValue is the argument's own, unless that differs from run to run.
func exampleValue(name string, value reflect.Value) string {
	fixed := map[string]string{"token": "1", "life": "1", "ids": "{1}", "tokens": "{1}", "limits": "[]", "served": "{}"}
	if example, ok := fixed[name]; ok {
		return example
	}
	if duration, ok := value.Interface().(time.Duration); ok {
		return fmt.Sprint(duration.Seconds(), " s")
	}
	if value.Kind() == reflect.Slice {
		return "{}"
	}
	return fmt.Sprint(value)
}

// indent drops the blank lines that a template leaves, and indents the others by their parentheses.
func indent(sql string) string {
	var lines []string
	var open []int // The indentation of the line of each open parenthesis.
	for line := range strings.Lines(sql) {
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		depth := 0
		if len(open) > 0 {
			depth = open[len(open)-1]
			if line[0] != ')' {
				depth++
			}
		}
		lines = append(lines, strings.Repeat("\t", depth)+line)
		for _, c := range notCode.ReplaceAllString(line, "") {
			switch c {
			case '(':
				open = append(open, depth)
			case ')':
				open = open[:len(open)-1]
			}
		}
	}
	return strings.Join(lines, "\n")
}

// asPsqlSends fills in a script's variables.
func asPsqlSends(scripts string) (sql string) {
	for _, script := range strings.SplitAfter(scripts, "ROLLBACK;\n") {
		for _, set := range setCommand.FindAllStringSubmatch(script, -1) {
			script = strings.ReplaceAll(script, ":'"+set[1]+"'", set[2])
		}
		sql += setCommand.ReplaceAllString(script, "")
	}
	return sql
}
