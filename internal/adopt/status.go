package adopt

import (
	"context"
	"fmt"

	"github.com/canaryq/canaryq/internal/store/survey"
)

func (p *planner) mapStatus(ctx context.Context) error {
	if p.mapping.Due != "" {
		return nil
	}
	if err := p.observe(ctx); err != nil {
		return err
	}
	if err := p.inferStatusColumn(); err != nil {
		return err
	}
	c := p.column(Status)
	if c.Name == "" && p.options.hasStatuses() {
		return refuse("with --status none, leave out --ready, --running, --steps, --done, --failed and --other")
	}
	if c.Name != "" {
		if err := p.inferStatusValues(); err != nil {
			return err
		}
		if err := p.fitValues(ctx); err != nil {
			return err
		}
	}
	if err := p.mapZone(ctx); err != nil {
		return err
	}
	if err := p.readEvidence(ctx); err != nil || c.Name == "" || c.Class == survey.Timestamp {
		return err
	}
	if err := p.inferProgress(c); err != nil {
		return err
	}
	p.recordOthers(c)
	return p.fitValues(ctx)
}

// fitValues spells the statuses as their column prints them, and refuses those that it cannot hold.
func (p *planner) fitValues(ctx context.Context) error {
	c := p.column(Status)
	for _, v := range flaggedValues(&p.mapping.Status) {
		if v.flag == "other" && len(matches(p.known(c), *v.value)) > 0 {
			continue // It is never written.
		}
		fitted, err := p.survey.Fit(ctx, c, *v.value)
		if err != nil {
			return flagRefused(err, fmt.Sprintf("--%s %q does not fit column %q", v.flag, *v.value, c.Name))
		}
		*v.value = fitted
	}
	return distinctValues(&p.mapping.Status) // 1 and 01 are now alike.
}

// observe reads the values of each column that might be the status.
func (p *planner) observe(ctx context.Context) error {
	data := map[string]observed{}
	for _, c := range p.worthReading() {
		var seen observed
		if c.IsForeignKey() && (namedAsStatus(c) || c.Name == p.mapping.Status.Column) {
			keys, err := p.survey.Lookup(ctx, c)
			if _, err := p.answered(err); err != nil {
				return err
			}
			if len(keys) <= survey.MaxValues {
				seen.lookup = keys
			}
		}
		values, err := p.survey.Values(ctx, c, p.mapping.Where)
		if ok, err := p.answered(err); !ok { // The other columns would fare no better.
			return err
		}
		seen.values = values
		data[c.Name] = seen
	}
	p.data = data
	return nil
}
