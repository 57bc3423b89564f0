package adopt

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// A gate is a condition on one column that the application's own query may have, and the mapping lacks.
// It is SQL that is false while it holds a row back.

// A doubt says when a column's gates are asked about.
type doubt int

const (
	always   doubt = iota // Its name says that it holds rows back.
	ifShut                // One is shut on a row that would run.
	ifUnlike              // One is shut on a row that would run, and on no row that is done.
)

var delayWords = vocab(`delay wait defer postpone snooze`)

// gates returns the ways in which a column could hold a row back.
func (p *planner) gates(c *column) (doubt, []string) {
	m := p.mapping
	free := slices.Contains(p.free(), c)
	counted := cmp.Or(m.AttemptsLeft, m.Attempts)
	switch {
	case c.Name == counted && (m.AttemptsLeft+m.MaxAttempts != "" || m.Status.Failed == ""):
		return ifShut, p.attemptsLeft(p.waiting())
	case c.Name == m.LockedAt && m.Status.Running == "": // Another worker has the row.
		return ifShut, []string{c.sql() + " < now() - interval '1 hour'"}
	case c.Name == m.LockedBy && m.Status.Running+m.LockedAt == "":
		return ifShut, []string{survey.Not(c.Filled())}
	case c.Name == m.StartedAt && m.Status.Running+m.LockedAt+m.Attempts == "": // Rows that start later are canaryq's own.
		return ifShut, []string{c.sql() + " > " + mapping.Literal(cmp.Or(p.survey.Aggregate("max("+c.sql()+")", p.waiting()), "-infinity"))}
	case (c.Name == m.Error || free && p.namedFor(rule(Error), c)) && m.Status.Failed+m.Status.FailedReady+counted == "":
		return ifShut, []string{survey.Not(c.Filled())}
	case free && mapping.NamedForAnEnd(c.Name) && c.Class == survey.Timestamp:
		return ifShut, []string{c.sql() + " > now()"}
	case free && isMarker(c):
		return ifUnlike, []string{c.Unset(), c.Set()}
	case !free || mapping.NamedForAnEnd(c.Name) || isNone(p.options.Columns[RunAt]):
		return ifShut, nil
	}
	waits := append(p.delayGates(c), p.timeGates(c)...)
	if p.namedRunTime(c) >= 0 && m.RunAt == "" || c.Class == survey.TimeOfDay || c.BaseType == "interval" {
		return always, waits
	}
	if delayWords.inside(c.Name) {
		return always, p.delayGates(c)
	}
	return ifUnlike, waits
}

// attemptsLeft returns the condition that a row has attempts left, if they are counted.
// A limit that no column has is in the application's code, and is taken from the highest count among some rows.
func (p *planner) attemptsLeft(among string) []string {
	attempts := p.column(Attempts).sql()
	switch m := p.mapping; {
	case m.AttemptsLeft != "":
		return []string{p.column(AttemptsLeft).sql() + " > 0"}
	case m.Attempts == "":
		return nil
	case m.MaxAttempts != "":
		return []string{fmt.Sprintf("%s < %s OR %[1]s = 0", attempts, p.column(MaxAttempts).sql())}
	}
	if most := p.survey.Aggregate("max("+attempts+")", among, attempts+" > 2"); most != "" {
		return []string{attempts + " < " + most}
	}
	return nil
}

// Each of these reads a text as a time. It is NULL for any other text, and never an error.
const (
	epochText = `CASE WHEN %[1]s::text COLLATE "C" ~ '^[0-9]{10}([0-9]{3})?$' THEN to_timestamp(left(%[1]s::text, 10)::bigint) END`
	clockText = `CASE WHEN %[1]s::text COLLATE "C" ~ '^([01]?[0-9]|2[0-3])(:[0-5][0-9]){1,2}$' THEN %[1]s::text::time END`
	dateText  = `CASE WHEN %[1]s::text COLLATE "C" !~ '^2[0-9]{3}-[0-9]{2}-[0-9]{2}([T ]([01][0-9]|2[0-3])(:[0-5][0-9]){1,2}` +
		`([.][0-9]{1,9})? ?(Z|UTC|[+-](0[0-9]|1[0-4])(:?[0-5][0-9])?)?)?$' THEN NULL ` +
		`WHEN jsonb_path_exists(to_jsonb(left(%[1]s::text, 10)), '$.datetime()', silent => true) THEN %[1]s::text::timestamptz END`
)

// timeGates reads a column as a time in a form that no flag takes.
func (p *planner) timeGates(c *column) (gates []string) {
	for _, t := range dueTimes(p.mapping) { // A date by itself lets a row run from midnight.
		if t.Unit == mapping.Day && (c.Class == survey.TimeOfDay || c.Class == survey.Text) {
			gates = append(gates, mapping.Quote(t.Column)+" + "+map[survey.Class]string{
				survey.TimeOfDay: c.sql(), survey.Text: fmt.Sprintf(clockText, c.sql())}[c.Class]+" <= now()")
		}
	}
	switch {
	case c.Class == survey.TimeRange:
		gates = append(gates, "lower("+c.sql()+") <= now()")
	case c.Class == survey.Text: // The bound keeps most telephone numbers out.
		gates = append(gates, fmt.Sprintf(dateText, c.sql())+" <= now()",
			fmt.Sprintf(epochText, c.sql())+" NOT BETWEEN now() AND now() + interval '2 years'")
	case c.Class == survey.Integer && !c.IsForeignKey(): // A date such as 20300131.
		gates = append(gates, c.sql()+" NOT BETWEEN to_char(now(), 'YYYYMMDD')::integer + 1 AND 21001231")
	}
	return gates
}

// delayGates reads a column as a delay from when the row was made. A number whose name has no unit may be in any.
func (p *planner) delayGates(c *column) (gates []string) {
	sum := p.column(CreatedAt).sql() + " + " + c.sql()
	units := []string{"second", "millisecond", "minute", "hour", "day"}
	switch {
	case p.mapping.RunAt != "" || p.mapping.CreatedAt == "" || vocab(`retry backoff max lease lock duration timeout`).inside(c.Name):
	case c.BaseType == "interval":
		gates = append(gates, sum+" <= now()")
	case c.IsNumeric():
		for _, unit := range xslices.FilterFirst(units,
			func(unit string) bool { return vocab(unit + "s").inside(c.Name) },
			func(string) bool { return delayWords.inside(c.Name) }) {
			gates = append(gates, sum+" * interval '1 "+unit+"' <= now()")
		}
	}
	return gates
}
