package adopt

import (
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
)

// holdsTimes reports whether a column is a timestamp or a date, or a number that counts from 1970.
func (p *planner) holdsTimes(c *column) bool {
	named := p.namedRunTime(c) >= 0 || c.Name == p.mapping.RunAt
	switch {
	case !c.IsNumeric():
		return c.Class == survey.Timestamp || c.Class == survey.Date
	case !named && (c.PrimaryKey || c.IsForeignKey()):
		return false
	case c.whole.Positive == 0: // The unit is asked for if it matters.
		return strings.Contains(strings.ToLower(c.Default), "epoch")
	}
	return 2*slices.Max(c.whole.Epochs[:]) >= c.whole.Positive && (named || c.whole.Recent > 0)
}

// timeOf settles the unit of a column that will hold rows back. The user's unit, if any, is checked against the rows.
func (p *planner) timeOf(c *column, given string, flags func(mapping.Unit) []string) mapping.Unit {
	var shown []mapping.Unit
	for i, unit := range mapping.EpochUnits() {
		if c.whole.Epochs[i] > 0 {
			shown = append(shown, unit)
		}
	}
	unit := mapping.Unit(strings.ToLower(strings.TrimSpace(given)))
	switch {
	case unit == "" && c.Class == survey.Date:
		return mapping.Day
	case unit == "" && !c.IsNumeric():
		return mapping.Timestamp
	case unit == "" && c.holdsTimes && len(shown) == 1:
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
