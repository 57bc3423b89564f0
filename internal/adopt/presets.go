package adopt

import (
	"context"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
)

// A preset knows which jobs in another queue's table wait for a worker. It
// leaves out those that rightly wait their turn.
type preset struct {
	name  string
	table string // Where it is by default.
	// layouts has the columns by which each version or table is recognised.
	layouts []string
	due     func(survey.Table) []string
}

var presets = []preset{{
	name:    "river",
	table:   "river_job",
	layouts: []string{"id state attempt attempted_by finalized_at scheduled_at args kind queue"},
	due:     riverDue,
}, {
	name:  "graphile-worker",
	table: "graphile_worker.jobs",
	layouts: []string{
		"id queue_name task_identifier run_at attempts max_attempts locked_at revision",
		"id job_queue_id task_id run_at attempts max_attempts locked_at revision",
	},
	due: graphileDue,
}, {
	name:  "pg-boss",
	table: "pgboss.job",
	layouts: []string{
		"id name state start_after singleton_key keep_until policy",
		"id name state startafter singletonkey keepuntil",
	},
	due: pgBossDue,
}}

// Presets returns the names of the presets.
func Presets() []string {
	all := make([]string, len(presets))
	for i, p := range presets {
		all[i] = p.name
	}
	return all
}

func findPreset(name string) (preset, error) {
	i := slices.IndexFunc(presets, func(p preset) bool { return key(p.name) == key(name) })
	if i < 0 {
		return preset{}, stop("there is no preset %q; --preset takes %s", name, list(Presets()))
	}
	return presets[i], nil
}

func (p preset) recognises(t survey.Table) bool {
	return slices.ContainsFunc(p.layouts, func(layout string) bool { return has(t, strings.Fields(layout)...) })
}

func has(t survey.Table, columns ...string) bool {
	return !slices.ContainsFunc(columns, func(name string) bool { _, ok := t.Column(name); return !ok })
}

// sibling returns the name, in SQL, of a table beside t that has the column.
func sibling(t survey.Table, name, column string) (string, bool) {
	return mapping.Relation{Schema: t.Relation.Schema, Name: name}.SQL(), slices.Contains(t.Siblings[name], column)
}

func riverDue(t survey.Table) []string {
	// River's scheduler makes the last two available, so they catch its death.
	due := []string{`state IN ('available', 'retryable', 'scheduled') AND scheduled_at <= now()`}
	if queues, ok := sibling(t, "river_queue", "paused_at"); ok {
		due = append(due, `queue NOT IN (SELECT q.name FROM `+queues+` q WHERE q.paused_at IS NOT NULL)`)
	}
	return due
}

func graphileDue(t survey.Table) []string {
	queue := "queue_name"
	if !has(t, queue) {
		queue = "job_queue_id"
	}
	return []string{
		`locked_at IS NULL AND attempts < max_attempts AND run_at <= now()`,
		// The jobs of a named queue run one at a time.
		queue + ` IS NULL OR ` + queue + ` NOT IN (SELECT j.` + queue + ` FROM ` + t.Relation.SQL() +
			` j WHERE j.locked_at IS NOT NULL AND j.` + queue + ` IS NOT NULL)`,
	}
}

func pgBossDue(t survey.Table) []string {
	due := []string{`state IN ('created', 'retry')`, `NOT starts_with(name, '__pgboss__')`}
	if has(t, "startafter") { // Version 9, which also keeps completion notices as jobs.
		return append(due, `startafter <= now()`, `NOT starts_with(name, '__state__')`)
	}
	jobs := t.Relation.SQL()
	due = append(due, `start_after <= now()`,
		// These policies run one job of a key at a time, and the strict one also waits for a failure to be resolved.
		`(name, coalesce(singleton_key, '')) NOT IN (SELECT j.name, coalesce(j.singleton_key, '') FROM `+jobs+
			` j WHERE j.state = 'active' AND j.policy IN ('singleton', 'stately', 'key_strict_fifo'))`)
	if has(t, "blocked") {
		due = append(due, `NOT blocked`)
	}
	if has(t, "group_id") {
		due = append(due,
			`policy IS DISTINCT FROM 'key_strict_fifo' OR state = 'retry' OR (name, singleton_key) NOT IN (SELECT j.name, j.singleton_key FROM `+jobs+
				` j WHERE j.state IN ('retry', 'failed') AND j.policy = 'key_strict_fifo')`,
			// Only the worker knows a group's limit, so one running job is taken to fill it.
			`group_id IS NULL OR (name, group_id) NOT IN (SELECT j.name, j.group_id FROM `+jobs+
				` j WHERE j.state = 'active' AND j.group_id IS NOT NULL)`)
	}
	if queues, ok := sibling(t, "queue", "dead_letter"); ok { // Dead letters often wait for a person.
		due = append(due, `name NOT IN (SELECT q.dead_letter FROM `+queues+` q WHERE q.dead_letter IS NOT NULL)`)
	}
	if queues, ok := sibling(t, "queue", "paused_on"); ok {
		due = append(due, `name NOT IN (SELECT q.name FROM `+queues+` q WHERE q.paused_on IS NOT NULL)`)
	}
	return due
}

func (p *planner) applyPreset(named, byStatus bool) error {
	found := filter(presets, func(known preset) bool { return known.recognises(p.table) })
	if named {
		known, err := findPreset(p.options.Preset)
		if err != nil {
			return err
		}
		if !known.recognises(p.table) {
			return stop("%s lacks the columns of a %s table; name the right table, or say which rows wait with --due", p.table.Relation, known.name)
		}
		found = []preset{known}
	}
	if len(found) == 0 {
		return nil
	}
	if byStatus {
		return stop("%s is a %s table, which its own workers work; give --watch, or --preset none to work it regardless", p.table.Relation, found[0].name)
	}
	if !p.mapping.Watch {
		p.note("This is a %s table, so it is only watched. --preset none would work it.", found[0].name)
	}
	p.plan.Preset, p.mapping.Watch, p.mapping.Due = found[0].name, true, survey.All(found[0].due(p.table)...)
	return nil
}

// presetTable returns the table that a preset watches when none is named.
func (p *planner) presetTable(_ context.Context, known preset) (string, error) {
	return known.table, nil
}
