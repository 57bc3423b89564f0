package adopt

import (
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// unitOf says how a column holds a time, if it does.
func (p *planner) unitOf(c *column) (mapping.Unit, bool) {
	switch c.Class {
	case survey.Timestamp:
		return mapping.Timestamp, true
	case survey.Date:
		return mapping.Day, true
	case survey.Integer, survey.Number:
	default:
		return "", false
	}
	named := p.namedRunTime(c) >= 0 || c.Name == p.mapping.RunAt
	if !named && (c.PrimaryKey || c.IsForeignKey()) {
		return "", false
	}
	if shown := c.shownUnits(); len(shown) > 0 {
		unit := slices.MaxFunc(shown, func(a, b mapping.Unit) int { return c.magnitude.Within[a] - c.magnitude.Within[b] })
		return unit, 2*c.magnitude.Within[unit] >= c.magnitude.Positive && (named || c.magnitude.Recent[unit] > 0)
	}
	// With no value to go by, the unit is asked for if it matters.
	return mapping.Seconds, c.magnitude.Positive == 0 && strings.Contains(strings.ToLower(c.Default), "epoch")
}

// shownUnits returns each unit in which some value of the column is a time near to now.
func (c *column) shownUnits() []mapping.Unit {
	return xslices.Filter(mapping.EpochUnits(), func(unit mapping.Unit) bool { return c.magnitude.Within[unit] > 0 })
}

// timeOf settles the unit of a column that will hold rows back. The user's unit, if any, is checked against the rows.
func (p *planner) timeOf(c *column, given string, flags func(mapping.Unit) []string) mapping.Unit {
	shown := c.shownUnits()
	unit := mapping.Unit(strings.ToLower(strings.TrimSpace(given)))
	switch {
	case unit == "" && c.holdsTimes && (!c.IsNumeric() || len(shown) == 1):
		return c.unit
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
