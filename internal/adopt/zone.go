package adopt

import (
	"context"
	"errors"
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
func (p *planner) mapZone(ctx context.Context) error {
	zoneless := xslices.Filter(p.table.Columns, survey.Column.Zoneless)
	if p.options.Zone != "" || p.plan.Preset != "" || len(zoneless) == 0 {
		return nil
	}
	home, err := p.survey.HomeZone(ctx)
	if err != nil {
		return err
	}
	if home, err = p.zoneNamed(ctx, home); err != nil {
		return err
	}
	z := &p.zone
	z.defaults = map[string]string{}
	stamps := xslices.Filter(zoneless, func(c survey.Column) bool { return c.Class == survey.Timestamp })
	for _, c := range xslices.Filter(stamps, func(c survey.Column) bool { return clockCall.MatchString(c.Default) }) {
		z.defaults[c.Name] = home
		if stated := statedZone.FindStringSubmatch(c.Default); stated != nil {
			if z.defaults[c.Name], err = p.zoneNamed(ctx, stated[1]); err != nil {
				return err
			}
		}
		z.candidates = xslices.AppendUnique(z.candidates, z.defaults[c.Name])
	}
	z.candidates = xslices.AppendUnique(z.candidates, home, utc)
	chosen := z.candidates[0]
	z.proven = len(z.candidates) == 1

	if records := xslices.Filter(stamps, p.recordsThePast); len(records) > 0 {
		ages, err := p.survey.Newest(ctx, records, z.candidates...)
		if _, err := p.answered(err); err != nil {
			return err
		}
		if len(ages) > 0 && ages[0] != nil {
			chosen = z.weigh(ages)
		}
	}
	if chosen != utc {
		p.mapping.Zone = chosen
		p.survey.Settings.Zone = chosen
	}
	return nil
}

// weigh returns the candidate that best fits the age, in each, of the newest record of the past.
func (z *zoneEvidence) weigh(ages []*time.Duration) string {
	age := func(zone string) time.Duration { return *ages[slices.Index(z.candidates, zone)] }
	possible := xslices.Filter(z.candidates, func(zone string) bool { return age(zone) > -justNow })
	fitting := xslices.FilterFirst(possible, func(zone string) bool { return age(zone) < justNow }, func(string) bool { return true })
	if len(fitting) == 0 {
		z.proven, z.contradicted = false, true
		return z.candidates[0]
	}
	z.proven = len(fitting) == 1
	// A default that only recent rows speak against is not ruled out.
	z.contradicted = len(z.defaults) > 0 && fitting[0] != z.candidates[0] && slices.Contains(possible, z.candidates[0])
	return fitting[0]
}

// zoneNamed returns UTC for any of its names, and else the zone's IANA name if it has one.
func (p *planner) zoneNamed(ctx context.Context, name string) (string, error) {
	if same, err := p.survey.IsUTC(ctx, name); same || err != nil {
		return utc, err
	}
	zone, err := survey.Zone(ctx, p.db, name)
	if _, unnamed := errors.AsType[*survey.RefusedError](err); unnamed {
		return name, nil
	}
	return zone, err
}

func (in *inference) confirmZone() error {
	z := in.zone
	m := in.mapping
	if len(z.candidates) == 0 {
		return nil
	}
	deciding := xslices.Map(dueTimes(m), func(t mapping.Time) string { return t.Column })
	for _, name := range slices.Concat(deciding, m.WrittenColumns()) {
		c, _ := in.table.Column(name)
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
		return ask(answers, "the times in %q carry no zone, and a wrong one would be hours off; is it %s, or another that --zone names",
			name, strings.Join(z.candidates, " or "))
	}
	if m.Zone != "" {
		in.note("Times without a zone are taken to be in %s, in which the database writes them. --zone says otherwise.", m.Zone)
	}
	return nil
}
