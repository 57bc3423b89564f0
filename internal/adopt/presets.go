package adopt

import (
	"cmp"
	"context"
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
	// tables are where it is by default, the newest version's first. A last * stands for any name.
	tables []string
	// layouts has the columns by which each version or table is recognised. One after a minus must be absent.
	layouts []string
	accepts func(library) bool // A further test, where the names of the columns are not enough.
	watch   func(library) watch
}

// A watch is what a preset makes of one installation of its library.
type watch struct {
	id  string // Empty is "id".
	due string // Picks exactly the rows that the Reading's ranges lead to.
	mapping.Watching
}

var presets = []preset{river, graphileWorker, pgBoss, pgmq, oban, solidQueue, goodJob, procrastinate, delayedJob, laravel}

// Presets returns the names of the presets.
func Presets() []string { return xslices.Map(presets, func(p preset) string { return p.name }) }

func findPreset(name string) (preset, error) {
	known, ok := xslices.Find(presets, func(p preset) bool { return key(p.name) == key(name) })
	if !ok {
		return known, refuse("there is no preset %q; --preset takes %s", name, list(Presets()))
	}
	return known, nil
}

// presetFor returns the first preset that recognises a table.
func presetFor(t survey.Table) (preset, bool) {
	return xslices.Find(presets, func(p preset) bool { return p.recognises(t) })
}

func (p preset) recognises(t survey.Table) bool {
	return slices.ContainsFunc(p.layouts, func(layout string) bool { return library{t}.has(strings.Fields(layout)...) }) &&
		(p.accepts == nil || p.accepts(library{t}))
}

// presetTable returns the table that a preset watches when none is named.
func (p *planner) presetTable(ctx context.Context, known preset) (string, error) {
	// A queue stays on its table, though the default may have changed since it was adopted.
	if m, ok := p.adopted[p.options.Queue]; ok && m.Watch && slices.Contains(known.tables, m.Table.String()) {
		return m.Table.SQL(), nil
	}
	for _, table := range known.tables {
		schema, name, qualified := strings.Cut(table, ".")
		if !qualified {
			break
		}
		found, err := catalog.Matching(ctx, p.db, mapping.Relation{Schema: schema, Name: name})
		switch {
		case err != nil:
			return "", err
		case len(found) == 1:
			return mapping.Relation{Schema: schema, Name: found[0]}.SQL(), nil
		case len(found) > 1:
			return "", refuse("each %s queue is a table of its own; name one of %s, as in: canaryq adopt %s.%s",
				known.name, list(found), schema, found[0])
		}
	}
	return strings.Replace(known.tables[0], "*", "NAME", 1), nil
}

func (p *planner) applyPreset(named, byStatus bool) (err error) {
	known, found := presetFor(p.table)
	if named {
		if known, err = findPreset(p.options.Preset); err != nil {
			return err
		}
		if !known.recognises(p.table) {
			return refuse("%s lacks the columns of a %s table; name the right table, or say which rows wait with --due",
				p.table.Relation, known.name)
		}
	} else if !found {
		return nil
	}
	if byStatus {
		return refuse("%s is a %s table, which its own workers work; give --watch, or --preset none to work it regardless",
			p.table.Relation, known.name)
	}
	if !p.mapping.Watch {
		p.note("This is a %s table, so it is only watched. --preset none would work it.", known.name)
	}
	w := known.on(p.table)
	if w.due == "" {
		return refuse("%s has the columns of a %s table, but the library's other tables are not beside it; "+
			"say which rows wait with --due", p.table.Relation, known.name)
	}
	p.plan.Preset = known.name
	p.mapping.Watch = true
	p.mapping.ID = cmp.Or(w.id, "id")
	p.mapping.Due = w.due
	p.mapping.Watching = w.Watching
	return nil
}

func (p preset) on(t survey.Table) watch {
	w := p.watch(library{t})
	w.Preset = p.name
	w.Needs.Inserts = true
	return w
}

func where(condition string) mapping.Rows { return mapping.Rows{Where: condition} }
