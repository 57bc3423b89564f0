package adopted

import (
	"strconv"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
)

// digestSQL sums up what makes the current row the job that it is. Digests
// compare only within a mapping's revision, with which they start.
func (t *Table) digestSQL() string {
	parts := []string{t.payloadSQL()}
	if t.m.PayloadFormat == mapping.PayloadRow {
		parts[0] = t.rowDigestSQL()
	}
	for _, name := range []string{t.m.Kind, t.m.RunAt, t.m.CreatedAt} {
		if name != "" {
			parts = append(parts, t.column(name))
		}
	}
	return t.digestPrefixSQL() + ` || encode(sha256(convert_to(jsonb_build_array(` + strings.Join(parts, ", ") + `)::text, 'UTF8')), 'base64')`
}

// rowDigestSQL leaves out empty columns, so that adding one makes no new job.
func (t *Table) rowDigestSQL() string { return "jsonb_strip_nulls(" + t.payloadSQL() + "::jsonb)" }

// A whole row's digest changes with the table's columns, so those are part of its prefix.
func (t *Table) digestPrefixSQL() string {
	prefix := "'" + strconv.FormatInt(t.revision, 10) + ":'"
	if t.m.PayloadFormat != mapping.PayloadRow || t.m.Layout.Table == "" {
		return prefix
	}
	return "(" + prefix + " || md5(" + t.signatureSQL() + "))"
}
