package adopt

import (
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

var (
	// jobWords may come before a column's name without changing its meaning.
	jobWords  = vocab(`job task queue event message msg work item outbox current last latest raw is has was date time dt ts when`)
	timeWords = vocab(`at on time date ts timestamp datetime dt utc tz`)
	typeWords = vocab(`json jsonb text bytes blob flag`)
)

// spellings returns the keys by which a column may be known: its whole name,
// and what is left without the words that only say whose or what type it is.
// In table emails, email_sent_at is "sent", but payment_failed_at is not "failed".
func (p *planner) spellings(c *column) []string {
	parts := words(c.Name)
	for len(parts) > 1 && (timeWords.has(parts[len(parts)-1]) && isTime(c) || typeWords.has(parts[len(parts)-1])) {
		parts = parts[:len(parts)-1]
	}
	keys := []string{strings.Join(parts, "")}
	if c.Class == survey.Timestamp || c.Class == survey.Boolean {
		keys = append(keys, core(c.Name))
	}
	for len(parts) > 1 && (p.ownWord(parts[0]) || p.statusWord(parts[0])) {
		parts = parts[1:]
		keys = append(keys, strings.Join(parts, ""))
	}
	return keys
}

// statusWord reports whether the status is named for word, as synced is for sync.
func (p *planner) statusWord(word string) bool {
	return slices.ContainsFunc(words(p.mapping.Status.Column), func(own string) bool { return akin(own, word) })
}

// ownWord reports whether word names the job itself, not something it refers to.
func (p *planner) ownWord(word string) bool {
	return jobWords.has(word) || slices.ContainsFunc(words(p.table.Relation.Name), func(own string) bool { return akin(own, word) })
}

// isTime also takes what a name such as available_at says is a time.
func isTime(c *column) bool {
	return c.Class == survey.Timestamp || c.Class == survey.Date || strings.HasSuffix(strings.Join(words(c.Name), " "), " at")
}

// called returns a test for the columns that go by a name in the vocabulary.
func (p *planner) called(v vocabulary) func(*column) bool {
	return func(c *column) bool { return slices.ContainsFunc(p.spellings(c), v.has) }
}

// bestCalled returns the columns that go by a name in the first tier that has any.
func (p *planner) bestCalled(columns []*column, tiers []vocabulary) []*column {
	return xslices.FilterFirst(columns, xslices.Map(tiers, p.called)...)
}

// namedFor reports whether a column goes by any of a role's names.
func (p *planner) namedFor(r Rule, c *column) bool {
	return p.called(slices.Concat(r.names...))(c)
}
