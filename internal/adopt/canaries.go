package adopt

import (
	"fmt"
	"strings"

	"github.com/canaryq/canaryq/internal/store/catalog"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

// takeCanaries refuses a canary that would be reported missing at once.
func (p *planner) takeCanaries() {
	if typed := p.options.CanaryID; typed != "" {
		id := p.column(ID)
		p.mapping.CanaryID = p.fit("canary-id", id, strings.TrimSpace(typed))
		if found := p.survey.Count(mapping.Quote(id.Name) + " = " + mapping.Literal(p.mapping.CanaryID)); found != nil && *found == 0 {
			p.refuse("--canary-id: no row has %s %q; insert the canary first", id.Name, p.mapping.CanaryID)
		}
	}
	if p.options.CanaryTable == "" {
		return
	}
	table, err := catalog.Resolve(p.reader.Context, p.reader.DB, p.options.CanaryTable)
	if err != nil {
		p.reader.Fail(fmt.Errorf("--canary-table: %w", err))
	} else if p.reader.Open(table).IsEmpty() {
		p.refuse("--canary-table: %s is empty; insert a row first", table)
	}
	p.mapping.CanaryTable = table
}
