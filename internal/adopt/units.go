package adopt

import (
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// between returns the condition that a column is a time between two intervals from now, in one of some units.
func between(c *column, from, to string, units ...mapping.Unit) string {
	return strings.Join(xslices.Map(units, func(unit mapping.Unit) string {
		return c.sql() + " BETWEEN (SELECT " + unit.ValueSQL("now() + interval '"+from+"'") + ") AND (SELECT " +
			unit.ValueSQL("now() + interval '"+to+"'") + ")"
	}), " OR ")
}

// units returns the units in which a column holds times: none if it holds no times, and several if its rows disagree.
func (p *planner) units(c *column) []mapping.Unit {
	named := p.namedRunTime(c) >= 0 || c.Name == p.mapping.RunAt
	switch {
	case c.Class == survey.Timestamp:
		return []mapping.Unit{mapping.Timestamp}
	case c.Class == survey.Date:
		return []mapping.Unit{mapping.Day}
	case !c.IsNumeric(), !named && (c.PrimaryKey || c.IsForeignKey()):
		return nil
	case !named && !p.survey.Any(between(c, "-1 year", "1 year", mapping.EpochUnits()...)):
		return nil
	}
	return xslices.Filter(mapping.EpochUnits(), func(unit mapping.Unit) bool { return p.survey.Any(between(c, "-20 years", "5 years", unit)) })
}

// future returns the condition that a column's time is yet to come. A producer's clock may be a little ahead.
func future(c *column) string {
	if c.IsNumeric() {
		return between(c, "5 seconds", "200 years", mapping.EpochUnits()...)
	}
	return c.sql() + " > now() + interval '5 seconds'"
}

// timeOf settles the unit of a column that will hold rows back. The user's unit, if any, is checked against the rows.
func (p *planner) timeOf(c *column, given string, flags func(mapping.Unit) []string) mapping.Unit {
	shown := p.units(c)
	unit := mapping.Unit(strings.ToLower(strings.TrimSpace(given)))
	switch {
	case unit == "" && len(shown) == 1:
		return shown[0]
	case unit == "":
		answers := []Answer{
			answer("it counts seconds since 1970, and no row runs before it", flags(mapping.Seconds)...),
			answer("it counts milliseconds since 1970, and no row runs before it", flags(mapping.Milliseconds)...),
		}
		if p.options.Columns[RunAt] == "" {
			answers = append(answers, answer("it is no run time, and holds no row back", "--ignore", listValue(c.Name)))
		}
		p.ask(answers, "%q seems to say when a row is due, but its values show no one unit; which is it in", c.Name)
	case !slices.Contains(mapping.EpochUnits(), unit):
		p.refuse("the unit of %q cannot be %q; it is one of s, ms, us and ns", c.Name, unit)
	case !c.IsNumeric():
		p.refuse("%q is of type %s, and takes no unit; --run-at-unit is for a number", c.Name, c.Type)
	case len(shown) > 0 && !slices.Contains(shown, unit):
		p.refuse("the unit of %q cannot be %s: its values are times in %s", c.Name, unit, shown[0])
	case len(shown) > 1:
		p.warn("Some values of %q are not in %s, and their rows will run at the wrong time.", c.Name, unit)
	}
	return unit
}
