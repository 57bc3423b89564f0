package adopt

import (
	"cmp"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/catalog"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// A preset knows another queue library's tables: which jobs wait for a worker,
// which rightly wait their turn, and what else the workers need.
type preset struct {
	name string
	// tables are where it is by default, the newest version's first. NAME stands for any name.
	tables []string
	// layouts has the columns by which each version or table is recognised, as [library.has] takes them.
	layouts []string

	id               string // Empty is "id".
	lane, stuckAfter string
	// watch describes one installation. It returns SQL that picks exactly the rows that the Reading's ranges lead to.
	watch func(library, *mapping.Watching) (due string)
}

var presets = []preset{river, graphileWorker, pgBoss, pgmq, oban, solidQueue, goodJob, procrastinate, delayedJob, laravel}

// Presets returns the names of the presets.
func Presets() []string { return xslices.Map(presets, func(p preset) string { return p.name }) }

// presetFor returns the first preset that recognises a table.
func presetFor(t survey.Table) (preset, bool) {
	return xslices.Find(presets, func(p preset) bool { return p.recognises(t) })
}

func (p preset) recognises(t survey.Table) bool {
	return slices.ContainsFunc(p.layouts, func(layout string) bool { return library{t}.has(strings.Fields(layout)...) })
}

// presetTable returns the table that a preset watches when none is named.
func (p *planner) presetTable() string {
	if p.options.Preset == "" || isNone(p.options.Preset) {
		p.refuse("name the table to adopt, or give --preset")
	}
	known, ok := p.namedPreset()
	if !ok {
		return ""
	}
	// A queue stays on its table, though the default may have changed since it was adopted.
	if m := p.adopted[p.options.Queue]; m.Watch && slices.Contains(known.tables, m.Table.String()) {
		return m.Table.SQL()
	}
	for _, table := range known.tables {
		found, err := catalog.Like(p.reader.Context, p.reader.DB, strings.NewReplacer("_", `\_`, "NAME", "%").Replace(table))
		p.reader.Fail(err)
		if len(found) > 1 {
			p.refuse("each %s queue is a table of its own; name one of %s, as in: canaryq adopt %s", known.name, list(found), found[0])
		}
		if len(found) > 0 {
			return found[0]
		}
	}
	return known.tables[0]
}

func (p *planner) namedPreset() (preset, bool) {
	known, ok := xslices.Find(presets, func(known preset) bool { return key(known.name) == key(p.options.Preset) })
	if !ok {
		p.refuse("there is no preset %q; --preset takes %s", p.options.Preset, list(Presets()))
	}
	return known, ok
}

func (p *planner) applyPreset(byStatus bool) {
	known, found := presetFor(p.table)
	if p.options.Preset != "" {
		known, found = p.namedPreset()
	}
	switch {
	case !found:
		return
	case !known.recognises(p.table):
		p.refuse("%s lacks the columns of a %s table; name the right table, or say which rows wait with --due",
			p.table.Relation, known.name)
	case byStatus:
		p.refuse("%s is a %s table, which its own workers work; give --watch, or --preset none to work it regardless",
			p.table.Relation, known.name)
	case !p.mapping.Watch:
		p.note("This is a %s table, so it is only watched. --preset none would work it.", known.name)
	}
	p.watchAs(known)
	if p.mapping.Due == "" {
		p.refuse("%s has the columns of a %s table, but the library's other tables are not beside it; "+
			"say which rows wait with --due", p.table.Relation, known.name)
	}
}

func (p *planner) watchAs(known preset) {
	m := &p.mapping
	p.plan.Preset = known.name
	m.Watch = true
	m.ID = cmp.Or(known.id, "id")
	m.Watching = mapping.Watching{Preset: known.name, Lane: known.lane, StuckAfter: known.stuckAfter}
	m.Due = known.watch(library{p.table}, &m.Watching)
	m.Watching.Needs.Inserts = true
}

func where(condition string) mapping.Rows { return mapping.Rows{Where: condition} }

func running(condition, since string) mapping.Running {
	return mapping.Running{Rows: where(condition), Since: since}
}
