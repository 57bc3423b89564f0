package adopt

import (
	"slices"

	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// recordOthers records the remaining values as not ours, except for those that
// may be a producer's way of saying ready. Left unknown, a worker reports them.
func (p *planner) recordOthers(c *column) {
	status := &p.mapping.Status
	initial, hasDefault := c.DefaultValue()
	count := map[string]int{}
	for _, value := range c.values {
		if !value.Null {
			count[value.Text] = value.Rows
		} else if value.Rows > 0 && !status.NullIsReady {
			p.warn("%q is NULL in %s, which will not be run. --null-is-ready runs them; --where leaves them out of the queue.",
				c.Name, rows(value.Rows))
		}
	}
	for _, value := range p.unassigned(c) {
		misspelt := slices.ContainsFunc(status.Ready, func(ready string) bool {
			return key(ready) == key(value) && c.Class != survey.Integer
		})
		suspect := misspelt || looksReady(value) || hasDefault && value == initial && !understood(value)
		switch {
		case misspelt || suspect && !slices.Contains(c.declared(), value):
			if count[value] > 0 || value == initial {
				p.warn("Status %q, in %s, looks like a way of saying ready. It is left unknown, "+
					"so workers will report it and not run it. Add it to --ready, or to --other if it is not ours.",
					value, rows(count[value]))
			}
			continue
		case suspect:
			p.warn("Status %q, in %s, is recorded as not ours and will not be run. If it means waiting, add it to --ready.",
				value, rows(count[value]))
		}
		status.Other = append(status.Other, value)
	}
	if finished := xslices.Filter(status.Ready, plainDoneWords.has); len(finished) > 0 {
		p.warn("Status %s is given as ready, but sounds finished. Such rows will be run.", list(finished))
	}
	if len(c.declared()) == 0 {
		p.note("The schema does not list the statuses, so workers will report any new one. --other names more that are not ours.")
	}
}
