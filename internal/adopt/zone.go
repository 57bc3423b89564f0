package adopt

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

const (
	utc = "UTC"
	// A row this new was most likely written just now, which shows the zone that its writer used.
	justNow = 10 * time.Minute
)

// zoneEvidence is why the mapping's zone was chosen.
type zoneEvidence struct {
	candidates []string
	// defaults has the zone in which each column's default writes.
	defaults map[string]string
	// proven and contradicted are what the rows say.
	proven, contradicted bool
}

var statedZone = regexp.MustCompile(`(?i)(?:AT TIME ZONE |timezone\()'([^']+)'`)

// mapZone chooses the zone of the times that carry none. confirmZone asks if it matters and is unsure.
func (p *planner) mapZone() {
	zoneless := xslices.Filter(p.columns, (*column).Zoneless)
	if p.options.Zone != "" || len(zoneless) == 0 {
		return
	}
	home := p.zoneNamed(p.table.HomeZone)
	z := &p.zone
	z.defaults = map[string]string{}
	stamps := xslices.Filter(zoneless, func(c *column) bool { return c.Class == survey.Timestamp })
	for _, c := range xslices.Filter(stamps, func(c *column) bool { return clockCall.MatchString(c.Default) }) {
		z.defaults[c.Name] = home
		if stated := statedZone.FindStringSubmatch(c.Default); stated != nil {
			z.defaults[c.Name] = p.zoneNamed(stated[1])
		}
		z.candidates = xslices.AppendUnique(z.candidates, z.defaults[c.Name])
	}
	z.candidates = xslices.AppendUnique(z.candidates, home, utc)
	chosen := z.candidates[0]
	z.proven = len(z.candidates) == 1

	if records := xslices.Filter(stamps, p.recordsThePast); len(records) > 0 {
		if ages := p.survey.Newest(names(records), z.candidates); ages != nil {
			chosen = z.weigh(ages)
		}
	}
	p.setZone(chosen)
}

func (p *planner) setZone(zone string) {
	if zone != utc {
		p.mapping.Zone = zone
		p.reader.Zone = zone
	}
}

// weigh returns the candidate that best fits the age, in each, of the newest record of the past.
func (z *zoneEvidence) weigh(ages map[string]time.Duration) string {
	possible := xslices.Filter(z.candidates, func(zone string) bool { return ages[zone] > -justNow })
	fitting := xslices.FilterFirst(possible, func(zone string) bool { return ages[zone] < justNow }, func(string) bool { return true })
	if len(fitting) == 0 {
		z.proven, z.contradicted = false, true
		return z.candidates[0]
	}
	z.proven = len(fitting) == 1
	// A default that only recent rows speak against is not ruled out.
	z.contradicted = len(z.defaults) > 0 && fitting[0] != z.candidates[0] && slices.Contains(possible, z.candidates[0])
	return fitting[0]
}

// zoneNamed returns a zone's IANA name if it has one.
func (p *planner) zoneNamed(name string) string { return cmp.Or(p.reader.NamedZone(name), name) }

func (p *planner) confirmZone() {
	z := p.zone
	m := p.mapping
	if len(z.candidates) == 0 {
		return
	}
	deciding := xslices.Map(dueTimes(m), func(t mapping.Time) string { return t.Column })
	for _, name := range slices.Concat(deciding, m.WrittenColumns()) {
		c := p.named(name)
		if c.Class != survey.Timestamp || !c.Zoneless() {
			continue
		}
		// Prisma declares such a default, and then writes UTC itself.
		byDefault := z.defaults[name] == m.TimeZone() && (z.proven || !strings.HasPrefix(c.Type, "timestamp(3)"))
		// The server may stamp one column in its own zone, while the application fills another in UTC.
		bySibling := len(z.defaults) > 0 && m.TimeZone() == z.candidates[0]
		sure := byDefault || z.proven && (!bySibling || m.Zone == "") || bySibling && !slices.Contains(deciding, name)
		if sure && !z.contradicted {
			continue
		}
		answers := oneOf("zone", z.candidates, "they are read and written as the time in %s")
		if z.contradicted {
			answers = append(answers, answer("they are in another zone; put its IANA name here", "--zone", "AREA/CITY"))
		}
		p.ask(answers, "the times in %q carry no zone, and a wrong one would be hours off; is it %s, or another that --zone names",
			name, strings.Join(z.candidates, " or "))
		return
	}
	if m.Zone != "" {
		p.note("Times without a zone are taken to be in %s, in which the database writes them. --zone says otherwise.", m.Zone)
	}
}
