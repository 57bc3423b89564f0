package adopt

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// evidence is what the rows say of every column. If they could not be read, it is that of an empty table.
type evidence struct {
	groups     []survey.Group
	magnitudes map[string]survey.Magnitude
	times      map[string]mapping.Unit // The columns that hold times.
	created    string                  // The column by which a row's age was judged.
}

// readEvidence needs the status column, and the values that mean waiting and done.
func (p *planner) readEvidence(ctx context.Context) error {
	numbers := xslices.Filter(p.table.Columns, func(c survey.Column) bool {
		return c.IsNumeric() && c.BaseType != "smallint" && c.Name != p.mapping.ID
	})
	p.magnitudes = map[string]survey.Magnitude{}
	p.times = map[string]mapping.Unit{}
	if p.unread == "" {
		found, err := p.survey.Magnitudes(ctx, numbers, p.mapping.Status.ReadySQL())
		if _, err := p.answered(err); err != nil {
			return err
		}
		for i, magnitude := range found {
			p.magnitudes[numbers[i].Name] = magnitude
		}
	}
	for _, c := range p.table.Columns {
		if unit, ok := p.unitOf(c); ok {
			p.times[c.Name] = unit
		}
	}
	if p.unread != "" {
		return nil
	}
	return p.readProfile(ctx)
}

// readProfile sums up every column, for each status and separately for tried and untried rows.
func (p *planner) readProfile(ctx context.Context) error {
	if p.survey.Sampled() {
		p.note("The table is large, so its waiting rows were read with only a sample of the others. " +
			"A status may have more rows than is said here.")
	}
	p.created = p.likely(CreatedAt)
	if named, _ := p.table.Column(p.created); !defaultsToNow(named) { // A producer's own time may be any age.
		if stamped := p.stampedAtInsert(p.table.Columns); len(stamped) > 0 {
			p.created = stamped[0].Name
		}
	}
	request := survey.ProfileRequest{Waiting: p.mapping.Status.ReadySQL(), Scope: p.mapping.Where, Created: p.created, Times: p.times}
	if status := p.mapping.Status; status.Timestamp {
		request.Status = "nullif(" + p.column(Status).Set() + ", false)"
	} else if status.Column != "" {
		request.Status = mapping.Quote(status.Column)
	}
	counter, counts := p.table.Column(p.likely(Attempts))
	if counts {
		request.Tried = mapping.Quote(counter.Name) + " > 0"
	}
	marks, err := p.exclusions()
	if err != nil {
		return err
	}
	if len(marks) > 0 {
		request.Excluded = survey.Not(unset(marks))
	}
	p.groups, err = p.survey.Profile(ctx, request)
	if counts && p.inputReason(rule(Attempts), counter) != "" { // Then it says nothing of which rows were tried.
		for i := range p.groups {
			p.groups[i].Tried = false
		}
	}
	_, err = p.answered(err)
	return err
}

// likely returns the column that has a role or, going by the catalog alone, will get it.
func (in *inference) likely(role Role) string {
	if name := in.column(role).Name; name != "" {
		return name
	}
	if found := in.candidates(rule(role)); len(found) == 1 {
		return found[0].Name
	}
	return ""
}

func (in *inference) stats(c survey.Column, pick func(survey.Group) bool) (sum survey.Stats) {
	for _, group := range xslices.Filter(in.groups, pick) {
		sum = sum.Plus(group.Columns[c.Name])
	}
	return sum
}

func anyRow(survey.Group) bool { return true }

func withStatus(value string) func(survey.Group) bool {
	return func(g survey.Group) bool { return g.Status != nil && *g.Status == value && value != "" }
}

func (in *inference) ready(g survey.Group) bool {
	status := in.mapping.Status
	if g.Status == nil {
		return status.Column == "" || status.Timestamp || status.NullIsReady
	}
	return slices.Contains(status.Ready, *g.Status)
}

func (in *inference) waiting(g survey.Group) bool { return in.ready(g) && !g.Excluded }

// untried picks the rows that are as their producer wrote them.
func (in *inference) untried(g survey.Group) bool { return in.waiting(g) && !g.Tried }

func (in *inference) done(g survey.Group) bool {
	return in.mapping.Status.Timestamp && g.Status != nil || withStatus(in.mapping.Status.Done)(g)
}

func (in *inference) failed(g survey.Group) bool {
	return withStatus(in.mapping.Status.Failed)(g) || !enumerable(in.column(Status)) && in.ready(g) && g.Excluded
}

var clockCall = regexp.MustCompile(
	`(?i)\b(now\(\)|(transaction|statement|clock)_timestamp\(\)|current_timestamp|localtimestamp|current_date)`)

// defaultsToNow is false for a default such as now() + '1 day'.
func defaultsToNow(c survey.Column) bool {
	return clockCall.MatchString(c.Default) && !strings.Contains(c.Default, " + ")
}

// stampedAtInsert returns the columns whose default, whatever their names, records when a row was made.
func (in *inference) stampedAtInsert(columns []survey.Column) []survey.Column {
	return xslices.Filter(columns, func(c survey.Column) bool {
		return c.Class == survey.Timestamp && defaultsToNow(c) && in.namedRunTime(c) < 0 && !mapping.NamedForAnEnd(c.Name) &&
			!in.called(rule(UpdatedAt).names[0])(c)
	})
}

// indexesWaiting reports whether an index finds the waiting rows by the column.
func (in *inference) indexesWaiting(c survey.Column) bool {
	status := in.mapping.Status.Column
	return slices.ContainsFunc(in.table.Indexes, func(index survey.Index) bool {
		i := slices.IndexFunc(index.Keys, func(k survey.Key) bool { return k.Column == c.Name })
		if i < 0 || status == "" {
			return i == 0 && !c.Unique
		}
		mentionsReady := len(in.mapping.Status.Ready) == 0 || in.column(Status).Class == survey.Boolean ||
			strings.Contains(index.Predicate, in.mapping.Status.Ready[0])
		return strings.Contains(index.Predicate, status) && mentionsReady ||
			slices.ContainsFunc(index.Keys[:i], func(k survey.Key) bool { return k.Column == status })
	})
}

// checkWithStatus returns the CHECK that concerns just the column and the status, if there is one.
func (in *inference) checkWithStatus(c survey.Column) (survey.Check, bool) {
	return xslices.Find(in.table.Checks, func(check survey.Check) bool {
		return len(check.Columns) == 2 && slices.Contains(check.Columns, c.Name) && slices.Contains(check.Columns, in.mapping.Status.Column)
	})
}
