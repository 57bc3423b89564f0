package audit

import (
	"fmt"
	"slices"
	"strings"
)

const bypassRemedy = `-- The other remedy is a dedicated service role that skips every policy, on every table that it has grants on:
--   ALTER ROLE %s BYPASSRLS;
-- Use it only for a role that nothing but the worker connects as. Membership does not pass it on, and it does not
-- reach through a view that reads with its owner's rights.
-- On PostgreSQL 15 only a superuser may grant it; from 16, so may a role that has BYPASSRLS and CREATEROLE, and ADMIN
-- on the worker's role. On managed PostgreSQL, try the provider's admin role; on Supabase that is postgres.
-- Where it is refused, the policies above are the remedy.
`

// Script returns the cures for some reports and further findings as a file that
// psql can run. Revoking is left in comments, since an application may depend
// on the grant.
func Script(reports []Report, more []Finding) string {
	var findings []Finding
	blinded := ""
	for _, r := range reports {
		findings = append(findings, r.Findings...)
		if r.Cure(Policies) != "" {
			blinded = r.Role
		}
	}
	var blocks, printed []string
	for _, f := range slices.Concat(findings, more) {
		if f.Severity == Note && f.Topic != Policies {
			continue
		}
		block := fmt.Sprintf("-- %s: %s\n", f.Severity, f.Message)
		for _, statement := range f.SQL {
			if f.Topic == Exposure {
				statement = "-- If nothing depends on it: " + statement
			}
			if !slices.Contains(printed, statement) {
				printed, block = append(printed, statement), block+statement+"\n"
			}
		}
		blocks = append(blocks, block)
	}
	if len(blocks) == 0 {
		return "-- Nothing to cure.\n"
	}
	if blinded != "" {
		blocks = append(blocks, fmt.Sprintf(bypassRemedy, identifier(blinded)))
	}
	return strings.Join(blocks, "\n")
}
