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
	if p.options.Columns[ID] == "" && !id.Unique && !id.PrimaryKey && id.Default == "" {
		p.ask(oneOf("id", []string{id.Name}, "%q identifies a row"), "nothing keeps two rows from sharing %q, which would make them one job; "+
			"add a unique index, or confirm it with --id", id.Name)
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

func (p *planner) inferID() {
	const effect = "%q identifies a row"
	calledID := p.called(vocab(`id`))
	found := names(xslices.FilterFirst(p.columns,
		func(c *column) bool { return c.Unique && c.PrimaryKey },
		func(c *column) bool { return key(c.Name) == "id" },
		func(c *column) bool { return c.Unique && c.NotNull },
		func(c *column) bool { return !c.IsForeignKey() && calledID(c) }))
	switch len(found) {
	case 0:
		p.ask(oneOf("id", names(p.columns), effect),
			"%s has no unique key of one column, and no id; name a column with unique values in --id, one of %s",
			p.table.Relation, list(names(p.columns)))
	case 1:
		p.mapping.ID = found[0]
	default:
		p.ask(oneOf("id", found, effect), "the id could be any of %s; choose one with --id", list(found))
	}
}
