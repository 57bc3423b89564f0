package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/xslices"
)

const bypassRemedy = `-- The other remedy is a dedicated service role that skips every policy, on every table that it has grants on:
--   ALTER ROLE %s BYPASSRLS;
-- Use it only for a role that nothing but the worker connects as. Membership does not pass it on, and it does not
-- reach through a view that reads with its owner's rights.
-- On PostgreSQL 15 only a superuser may grant it; from 16, so may a role that has BYPASSRLS and CREATEROLE, and ADMIN
-- on the worker's role. On managed PostgreSQL, try the provider's admin role; on Supabase that is postgres.
-- Where it is refused, the policies above are the remedy.
`

// A Checkup is the audit of some tables and of canaryq's own schema.
type Checkup struct {
	Reports  []Report  `json:"reports"`
	Schema   []Finding `json:"schema,omitempty"`   // What roles lack in the rest of schema canaryq.
	Exposure []Finding `json:"exposure,omitempty"` // In schema canaryq, and not in a report.
	Mappings []Finding `json:"mappings,omitempty"` // How stored mappings differ from those that would be made now.

	Connection []Finding `json:"connection,omitempty"`
}

// Add adds a report, less what another role's has said of the same table.
func (c *Checkup) Add(report Report) {
	for _, other := range c.Reports {
		if other.Table == report.Table && other.Role != report.Role {
			report.Findings = slices.DeleteFunc(report.Findings, Checkup{Reports: []Report{other}}.Mentions)
		}
	}
	c.Reports = append(c.Reports, report)
}

// Count returns how many findings have a severity.
func (c Checkup) Count(severity Severity) int {
	return len(xslices.Filter(c.Findings(), func(f Finding) bool { return f.Severity == severity }))
}

// Fails reports whether any finding fails the audit.
func (c Checkup) Fails(strict bool) bool {
	return slices.ContainsFunc(c.Findings(), func(f Finding) bool { return f.Fails(strict) })
}

// Fixable reports whether [Checkup.Script] has something to run or to consider.
func (c Checkup) Fixable() bool {
	return slices.ContainsFunc(c.Findings(), func(f Finding) bool { return len(f.SQL) > 0 })
}

// Mentions reports whether a finding has been made already.
func (c Checkup) Mentions(finding Finding) bool {
	return slices.ContainsFunc(c.Findings(), func(f Finding) bool { return f.Message == finding.Message })
}

// Findings returns those of every part.
func (c Checkup) Findings() []Finding {
	var findings []Finding
	for _, r := range c.Reports {
		findings = append(findings, r.Findings...)
	}
	return slices.Concat(findings, c.Schema, c.Exposure, c.Mappings, c.Connection)
}

// Script returns the fixes as a file that psql can run. What may do harm is left in comments.
func (c Checkup) Script() string {
	hiddenFrom := ""
	for _, r := range c.Reports {
		if r.Purpose == Worker && r.Fix(Policies) != "" {
			hiddenFrom = r.Role
		}
	}
	var blocks, printed []string
	for _, f := range c.Findings() {
		if f.Severity == Note && f.Topic != Policies {
			continue
		}
		block := fmt.Sprintf("-- %s: %s\n", f.Severity, f.Message)
		for _, statement := range f.SQL {
			if f.OnlyIf != "" {
				statement = "-- If " + f.OnlyIf + ": " + statement
			}
			if !slices.Contains(printed, statement) {
				printed = append(printed, statement)
				block += statement + "\n"
			}
		}
		blocks = append(blocks, block)
	}
	if len(blocks) == 0 {
		return "-- Nothing to fix.\n"
	}
	if hiddenFrom != "" {
		blocks = append(blocks, fmt.Sprintf(bypassRemedy, identifier(hiddenFrom)))
	}
	return strings.Join(blocks, "\n")
}
