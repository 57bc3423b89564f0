package doctor

import (
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/testenv/variants"
)

// The policies are spelled as PostgreSQL stores them, the scopes as people type them.
func TestGradeAgainstAScope(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		policy, scope string
		want          grade
	}{
		{`(kind = 'mail'::app.job_kind)`, `kind = 'mail'`, allRows},
		{`(org = '5000000000'::bigint)`, `org=5000000000`, allRows},
		{`((payload ->> 'org'::text) = 'a'::text)`, `(payload->>'org') = 'a'`, allRows},
		{`("orgId" = 'a'::text)`, `"orgId" IN ('a')`, allRows},
		{`("orgId" = 'a'::text)`, `orgId = 'a'`, unknownRows},
		{`(org = 'ab'::citext)`, `org = 'AB'`, unknownRows},
		{`(org = 'a'::text)`, `org = 'a' OR org = 'b'`, unknownRows},
		{`(org = 'a'::text)`, `NOT org = 'a'`, unknownRows},
		{`(org = 'a'::text)`, `org = 'b' AND id > 0`, someRows},
		{`((org = 'a'::text) AND (id > 5))`, `org = 'a'`, unknownRows},
		{`((org = 'a'::text) AND (org = auth.uid()))`, `org = 'a'`, contextOnly},
		{`(org = ALL (ARRAY['a'::text, 'b'::text]))`, `org = 'a'`, unknownRows},
		{`(NOT (CURRENT_USER = 'worker'::name))`, `org = 'a'`, unknownRows},
		{`(CURRENT_USER <> 'worker'::name)`, `org = 'a'`, noRows},
	} {
		s := security{step: step{written: true}, grader: grader{caller: "worker"}}.within(c.scope, nil)
		assert.Equal(t, c.want, s.best(test{parsed: s.read(c.policy)}), "%s within %s", c.policy, c.scope)
	}
}

func FuzzAnyScopeIsGradedAndPrintable(f *testing.F) {
	variants.Add(f, "", "'", `"`, "()", "case when end", "a and", "$x$", "E'a\\\n\x1b'", "\"a\nb\" = 'c\rd' -- e",
		`((org = ANY (ARRAY['a'::text])) OR (CURRENT_USER <> 'w'::name))`, `case when id > 5 then true else org = auth.uid() end`)
	f.Fuzz(func(t *testing.T, sql string) {
		s := security{step: step{written: true}}.within(sql, nil)
		assert.NotEmpty(t, s.best(test{parsed: s.read(sql)}).access())
		assert.True(t, printable(oneLine(sql)) || !utf8.ValidString(sql), "%q", oneLine(sql))
	})
}
