package adopt

import (
	"context"

	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

func (in *inference) inferID() error {
	if in.mapping.ID == "" {
		tiers := rule(ID).names
		found := xslices.FilterFirst(in.table.Columns,
			func(c survey.Column) bool { return c.Unique && c.PrimaryKey },
			func(c survey.Column) bool { return c.Unique && c.NotNull && in.called(tiers[0])(c) },
			func(c survey.Column) bool { return key(c.Name) == "id" },
			func(c survey.Column) bool { return c.Unique && c.NotNull },
			func(c survey.Column) bool { return !c.IsForeignKey() && in.called(tiers[0])(c) },
			func(c survey.Column) bool { return !c.IsForeignKey() && in.called(tiers[1])(c) },
			// A partitioned table's key must include its time or its tenant.
			func(c survey.Column) bool { return !c.IsForeignKey() && c.PrimaryKey && !isTime(c) })
		switch len(found) {
		case 0:
			return ask(oneOf("id", names(in.table.Columns), "%q identifies a row"),
				"%s has no key or id column; name a column with unique values in --id, one of %s",
				in.table.Relation, list(names(in.table.Columns)))
		case 1:
			in.mapping.ID = found[0].Name
		default:
			return ask(oneOf("id", names(found), "%q identifies a row"), "the id could be any of %s; choose one with --id",
				list(names(found)))
		}
	}
	in.mapping.IDType = in.column(ID).BaseType
	return nil
}

func (p *planner) mapID(ctx context.Context) error {
	if err := p.inferID(); err != nil {
		return err
	}
	id := p.column(ID)
	if id.Class == survey.JSON {
		return refuse("%q is JSON, and cannot be an id; name another column with --id", id.Name)
	}
	if id.Unique && id.NotNull || p.mapping.Watch { // A watcher writes nothing by id.
		return nil
	}
	distinct, err := p.survey.Identifies(ctx, id)
	answered, err := p.answered(err)
	switch {
	case !answered && err == nil:
		p.warn("%q has no unique key, and its values could not be checked. Rows that share an id would be taken for one job.", id.Name)
	case answered && !distinct:
		return refuse("%q cannot be the id, as some of its values are repeated or NULL; name a unique column with --id", id.Name)
	case answered && !id.Unique:
		p.warn("%q has no unique key. Its values are unique now, and must stay so.", id.Name)
	}
	return err
}
