package adopt

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

const utc = "UTC"

var statedZone = regexp.MustCompile(`(?i)(?:AT TIME ZONE |timezone\()'([^']+)'`)

// zoneOf returns the zone in which a default writes the time. For now() that is the database's own.
func (p *planner) zoneOf(expression string) string {
	name := p.table.HomeZone
	if stated := statedZone.FindStringSubmatch(expression); stated != nil {
		name = stated[1]
	}
	return cmp.Or(p.reader.NamedZone(name), name)
}

func zoneless(c *column) bool { return c.Class == survey.Timestamp && c.Zoneless() }

// guessZone takes the times that carry no zone to be in that of a default, or else in the database's.
func (p *planner) guessZone() {
	if p.options.Zone != "" || !slices.ContainsFunc(p.columns, (*column).Zoneless) {
		return
	}
	for _, c := range xslices.Filter(p.columns, func(c *column) bool { return zoneless(c) && clockCall.MatchString(c.Default) }) {
		p.zones = xslices.AppendUnique(p.zones, p.zoneOf(c.Default))
	}
	p.zones = xslices.AppendUnique(p.zones, p.zoneOf(""), utc)
	p.setZone(p.zones[0])
}

func (p *planner) setZone(zone string) {
	if zone != utc {
		p.mapping.Zone = zone
		p.reader.Zone = zone
	}
}

// checkZone asks about a guessed zone that matters, if no default confirms it or the rows speak against it.
func (p *planner) checkZone() {
	m := p.mapping
	if c, ok := xslices.Find(p.free(), p.called(vocab(`timezone tz zone`))); ok && c.Class == survey.Text && zoneless(p.column(RunAt)) {
		local := p.narrow(fmt.Sprintf("coalesce(%s AT TIME ZONE coalesce(%s, 'UTC') <= now(), true)", mapping.Quote(m.RunAt), c.sql()))
		p.ask([]Answer{answer("it is", append(local.Flags, "--run-at", None)...), answer("all rows' times are in one zone", "--ignore", listValue(c.Name))},
			"is %q a local time, in the zone that each row has in %q", m.RunAt, c.Name)
	}
	deciding := timeColumns(m)
	used := xslices.Filter(xslices.Map(slices.Concat(deciding, m.WrittenColumns()), p.named), zoneless)
	if len(p.zones) == 0 || len(used) == 0 {
		return
	}
	confirms := func(c *column) bool {
		// Prisma declares a timestamp(3) with such a default, and then writes UTC itself.
		return zoneless(c) && clockCall.MatchString(c.Default) && !strings.HasPrefix(c.Type, "timestamp(3)") && p.zoneOf(c.Default) == p.zones[0]
	}
	// The server may stamp one column in its own zone, while the application fills the run time in UTC.
	unsure := len(p.zones) > 1 && (!slices.ContainsFunc(p.columns, confirms) ||
		slices.ContainsFunc(used, func(c *column) bool { return slices.Contains(deciding, c.Name) && !confirms(c) }))
	// A record of the past is not in the future, and if it is just now in another zone, that is its writer's.
	contradicted := slices.ContainsFunc(p.columns, func(c *column) bool {
		signs := []string{c.sql() + " BETWEEN now() + interval '10 minutes' AND now() + interval '2 days'"}
		for _, zone := range p.zones[1:] {
			signs = append(signs, fmt.Sprintf("abs(extract(epoch FROM max(%s) AT TIME ZONE %s) - extract(epoch FROM now())) < 600",
				c.sql(), mapping.Literal(zone)))
		}
		signs[0] = "bool_or(" + signs[0] + ")"
		return zoneless(c) && p.recordsThePast(c) && p.survey.Aggregate(strings.Join(signs, " OR "), "true") == "true"
	})
	if unsure || contradicted {
		answers := append(oneOf("zone", p.zones, "they are read and written as the time in %s"),
			answer("they are in another zone; put its IANA name here", "--zone", "AREA/CITY"))
		p.ask(answers, "the times in %q carry no zone, and a wrong one would be hours off; is it %s, or another that --zone names",
			used[0].Name, strings.Join(p.zones, " or "))
	}
}
