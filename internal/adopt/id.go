package adopt

import (
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

func (p *planner) mapID() {
	if p.mapping.ID == "" {
		p.inferID()
	}
	id := p.column(ID)
	p.mapping.IDType = id.BaseType
	if id.Class == survey.JSON {
		p.refuse("%q is JSON, and cannot be an id; name another column with --id", id.Name)
	}
	if id.Unique && id.NotNull || p.mapping.Watch { // A watcher writes nothing by id.
		return
	}
	distinct := p.survey.Identifies(id.Column)
	switch {
	case distinct == nil:
		p.warn("%q has no unique key, and its values could not be checked. Rows that share an id would be taken for one job.", id.Name)
	case !*distinct:
		p.refuse("%q cannot be the id, as some of its values are repeated or NULL; name a unique column with --id", id.Name)
	case !id.Unique:
		p.warn("%q has no unique key. Its values are unique now, and must stay so.", id.Name)
	}
}

func (in *inference) inferID() {
	const effect = "%q identifies a row"
	tiers := rule(ID).names
	found := names(xslices.FilterFirst(in.columns,
		func(c *column) bool { return c.Unique && c.PrimaryKey },
		func(c *column) bool { return c.Unique && c.NotNull && in.called(tiers[0])(c) },
		func(c *column) bool { return key(c.Name) == "id" },
		func(c *column) bool { return c.Unique && c.NotNull },
		func(c *column) bool { return !c.IsForeignKey() && in.called(tiers[0])(c) },
		func(c *column) bool { return !c.IsForeignKey() && in.called(tiers[1])(c) },
		// A partitioned table's key must include its time or its tenant.
		func(c *column) bool { return !c.IsForeignKey() && c.PrimaryKey && !isTime(c) }))
	switch len(found) {
	case 0:
		in.ask(oneOf("id", names(in.columns), effect), "%s has no key or id column; name a column with unique values in --id, one of %s",
			in.table.Relation, list(names(in.columns)))
	case 1:
		in.mapping.ID = found[0]
	default:
		in.ask(oneOf("id", found, effect), "the id could be any of %s; choose one with --id", list(found))
	}
}
