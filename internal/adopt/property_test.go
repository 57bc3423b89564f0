package adopt_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/testenv"
)

var generatedTables = flag.Uint64("tables", 16, "how many tables the property test generates")

// Any of these may name any column.
var columnNames = strings.Fields(`a b c3 foo wibble zork qty problem error fault started_at finished_at completed_at failed_at locked_at
	locked_by updated_at created_at expires_at run_at due_on next_attempt_at attempts retries tries_left priority kind`)

// A generated table knows what its columns mean.
type generated struct {
	sql             string
	status, due     string
	inputs          []string
	ready, finished string
	failed          string
	runnable        []string
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func generate(random *rand.Rand) generated {
	names := slices.Clone(columnNames)
	random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	g := generated{
		status: pick(random, "status", "phase", "x9"),
		ready:  pick(random, "pending", "queued", "new"), finished: pick(random, "done", "sent", "completed"), failed: pick(random, "failed", "kaput"),
	}
	// Each column has a definition, and a value for a row whose time is "t".
	definitions := []string{"id int PRIMARY KEY", "stamp timestamptz NOT NULL DEFAULT now()", fmt.Sprintf(
		"%[1]s text NOT NULL DEFAULT '%[2]s' CHECK (%[1]s IN ('%[2]s', 'working', '%[3]s', '%[4]s'))", g.status, g.ready, g.finished, g.failed)}
	values := []string{"id", "now()", "status"}
	add := func(definition, value string) string {
		name := names[len(values)]
		definitions, values = append(definitions, name+" "+definition+pick(random, "", " NOT NULL")), append(values, value)
		return name
	}
	if random.IntN(5) > 0 {
		kind := pick(random, [2]string{"timestamptz", "t"}, [2]string{"timestamp", "t AT TIME ZONE 'UTC'"}, [2]string{"date", "(t AT TIME ZONE 'UTC')::date"},
			[2]string{"bigint", "extract(epoch FROM t)"}, [2]string{"bigint", "extract(epoch FROM t) * 1000"}, [2]string{"numeric", "extract(epoch FROM t)"})
		g.due = add(kind[0], kind[1])
	}
	for range 1 + random.IntN(4) {
		kind := pick(random, [2]string{"text", "'input ' || id"}, [2]string{"timestamptz", "now() - id * interval '9 days'"}, [2]string{"int", "1 + id % 4"})
		g.inputs = append(g.inputs, add(kind[0], kind[1]))
	}
	if random.IntN(2) == 0 {
		definitions = append(definitions, "last_error text", "try_count int NOT NULL DEFAULT 0")
		values = append(values, "CASE status WHEN '"+g.failed+"' THEN 'it broke' END", "0")
	}

	var rows []string
	for id := 1; id <= 10; id++ {
		status, days := pick(random, g.ready, g.ready, g.finished, g.failed), -1-random.IntN(9)
		if id <= 3 {
			status = []string{g.ready, g.ready, g.finished}[id-1]
		}
		if status == g.ready && g.due != "" && id > 1 && (id == 2 || random.IntN(2) == 0) {
			days = 1 - days
		}
		if status == g.ready && days < 0 {
			g.runnable = append(g.runnable, fmt.Sprint(id))
		}
		rows = append(rows, fmt.Sprintf("(%d, '%s', now() + interval '%d days')", id, status, days))
	}
	g.sql = fmt.Sprintf("CREATE TABLE things (%s);\nINSERT INTO things SELECT %s FROM (VALUES %s) v (id, status, t)",
		strings.Join(definitions, ", "), strings.Join(values, ", "), strings.Join(rows, ", "))
	if g.due != "" && random.IntN(2) == 0 {
		g.sql += fmt.Sprintf(";\nCREATE INDEX ON things (%s) WHERE %s = '%s'", g.due, g.status, g.ready)
	}
	return g
}

// truthful reports whether the table's author could give this answer.
func (g generated) truthful(a adopt.Answer) bool {
	for i, word := range a.Flags[:len(a.Flags)-1] {
		value := a.Flags[i+1]
		want, stated := map[string]string{
			"--status": g.status, "--ready": g.ready, "--pending": g.ready, "--running": "working", "--attempts": "", "--where": "",
			"--done": g.finished, "--failed": g.failed, "--run-at": g.due, "--wait-for": g.due,
			"--attempts-left": "", "--max-attempts": "", "--unless": "", "--steps": "", "--other": "",
		}[word]
		if stated && value != want || word == "--ignore" && slices.Contains(strings.Split(value, ","), g.due) {
			return false
		}
	}
	return true
}

func TestGeneratedTablesRunWhatIsDueAndKeepTheirData(t *testing.T) {
	f := setup(t)
	f.migrate(t)
	var asked uint64
	seeds := []uint64{218} // It has two rivals for the run time, and neither is.
	for seed := range *generatedTables - 1 {
		seeds = append(seeds, seed)
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 13))
			g := generate(random)
			t.Log(g.sql)
			f.create(t, g.sql+"; CREATE TABLE before AS TABLE things")

			o := adopt.Options{Table: "things"}
			plan, err := f.prepare(t, o)
			needless := false
			for round := 0; err != nil; round++ {
				question, ok := errors.AsType[*adopt.FlagError](err)
				require.True(t, ok && round < 5, err)
				i := slices.IndexFunc(question.Answers, g.truthful)
				require.GreaterOrEqual(t, i, 0, "no true answer to: %s", err)
				t.Log(err, question.Answers[i].Flags)
				needless = needless || slices.Contains([]string{"--ignore", "--accept"}, question.Answers[i].Flags[0])
				o = answered(o, question.Answers[i])
				plan, err = f.prepare(t, o)
			}
			if needless {
				asked++
			}
			t.Log(summary(plan))

			ran := f.work(t, plan, func(store.Claimed) store.Ending {
				return pick(random, store.Done, store.Done, store.Retry, store.Released, store.Dead)
			})
			slices.Sort(ran)
			assert.ElementsMatch(t, g.runnable, slices.Compact(ran), "just the rows that wait and are due")

			changed := testenv.Scalar[[]string](t, f.Database, `SELECT ARRAY(SELECT DISTINCT key FROM app.things now JOIN app.before USING (id),
				jsonb_each(to_jsonb(now)) WHERE value <> to_jsonb(before) -> key)`)
			assert.Contains(t, changed, g.status)
			for _, column := range changed {
				assert.True(t, slices.ContainsFunc(plan.Writes, func(w adopt.Write) bool { return w.Column == column }), "%s is not in the preview", column)
				assert.NotContains(t, g.inputs, column)
			}
		})
	}
	t.Logf("%d of %d tables got a question that changed nothing", asked, *generatedTables)
	assert.Less(t, asked, *generatedTables/2, "even under misleading names, most get none")
}
