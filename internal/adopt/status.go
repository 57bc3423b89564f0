package adopt

import (
	"github.com/canaryq/canaryq/internal/store/survey"
)

// fitValues spells the statuses as their column prints them, and refuses those that it cannot hold.
func (p *planner) fitValues() {
	c := p.column(Status)
	for _, v := range flaggedValues(&p.mapping.Status) {
		if v.flag != "other" || len(matches(c.known(), *v.value)) == 0 { // A known value that is not ours is never written.
			*v.value = p.fit(v.flag, c, *v.value)
		}
	}
	p.refuseSharedValues() // 1 and 01 are now alike.
}

// observe reads the values of each column that might be the status.
func (p *planner) observe() {
	for _, c := range p.worthReading() {
		if c.IsForeignKey() && (namedAsStatus(c) || c.Name == p.mapping.Status.Column) {
			if keys := p.survey.Lookup(c.Column); len(keys) <= survey.MaxValues {
				c.lookup = keys
			}
		}
		c.values = p.survey.Values(c.Column, p.mapping.Where)
		if c.values == nil { // The other columns would fare no better, and some would mislead.
			for _, c := range p.columns {
				c.values, c.lookup = nil, nil
			}
			return
		}
	}
}
