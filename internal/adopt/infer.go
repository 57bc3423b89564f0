package adopt

import (
	"fmt"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
)

// An inference builds a mapping from what is known of a table. It does no I/O.
type inference struct {
	table   survey.Table
	options Options
	data    map[string]observed // By column, for those that might be the status.

	evidence
	zone     zoneEvidence
	previous mapping.Mapping // The queue's stored mapping of this table, if any.

	mapping    mapping.Mapping
	ignored    []string
	refused    []refusal
	overwrites []overwrite
	notes      []string // What was left out or assumed.
	warnings   []string // What may go wrong.
}

// A refusal keeps a column from one role.
type refusal struct {
	role   Role
	column string
}

// An overwrite is a column that the user gave a role, and that seems to hold the application's data.
type overwrite struct {
	role           Role
	column, reason string
}

// observed is what the rows say of a column. It is empty if they are unread.
type observed struct {
	values []survey.Value
	lookup []string // The keys of the table that the column refers to.
}

func (in *inference) note(format string, args ...any) {
	in.notes = append(in.notes, fmt.Sprintf(format, args...))
}

func (in *inference) warn(format string, args ...any) {
	in.warnings = append(in.warnings, fmt.Sprintf(format, args...))
}

// takeFlags maps the columns that the user named.
func (in *inference) takeFlags() error {
	for _, name := range filter(in.options.Ignore, func(name string) bool { return !isNone(name) }) {
		c, err := in.find("ignore", name)
		if err != nil {
			return err
		}
		in.ignored = append(in.ignored, c.Name)
	}
	for _, r := range Rules {
		name := in.options.Columns[r.Role]
		if name == "" || isNone(name) && r.Role != ID && (r.Role != Status || in.mapping.DeleteWhenDone) {
			continue
		}
		c, err := in.find(string(r.Role), name)
		if err != nil {
			return err
		}
		if reason := r.unfit(c, in.mapping.Watch); reason != "" {
			return stop("--%s cannot be %q: %s", r.Role, c.Name, reason)
		}
		for _, other := range Rules {
			if other.Column(in.mapping) == c.Name && max(r.access, other.access) >= written {
				return stop("--%s and --%s are both %q; a column that is written has one role", other.Role, r.Role, c.Name)
			}
		}
		*r.field(&in.mapping) = c.Name
	}
	return nil
}

// find returns the column that the user means by name.
func (in *inference) find(flag, name string) (survey.Column, error) {
	found := best(in.table.Columns,
		func(c survey.Column) bool { return c.Name == name },
		func(c survey.Column) bool { return strings.EqualFold(c.Name, strings.Trim(name, "\" \t\r\n")) })
	if len(found) != 1 {
		return survey.Column{}, stop("--%s: %s has no column %q; it has %s", flag, in.table.Relation, name, list(names(in.table.Columns)))
	}
	return found[0], nil
}

// column returns the column that has a role, or a zero one.
func (in *inference) column(role Role) survey.Column {
	c, _ := in.table.Column(rule(role).Column(in.mapping))
	return c
}

// unmapped returns the names of the columns that have no role.
func (in *inference) unmapped() []string {
	mapped := in.mapping.Columns()
	return filter(names(in.table.Columns), func(name string) bool {
		return !slices.Contains(mapped, name) && !slices.ContainsFunc(Rules, func(r Rule) bool { return r.Column(in.mapping) == name })
	})
}

// free returns the columns that have no role yet, and may be given one.
func (in *inference) free() []survey.Column {
	unmapped := in.unmapped()
	return filter(in.table.Columns, func(c survey.Column) bool {
		return slices.Contains(unmapped, c.Name) && !slices.Contains(in.ignored, c.Name)
	})
}

func names(columns []survey.Column) []string {
	out := make([]string, len(columns))
	for i, c := range columns {
		out[i] = c.Name
	}
	return out
}

var (
	// jobWords may come before a column's name without changing its meaning.
	jobWords  = vocab(`job task queue event message msg work item outbox current last latest raw is has was date time dt ts when`)
	timeWords = vocab(`at on time date ts timestamp datetime dt utc tz`)
	typeWords = vocab(`json jsonb text bytes blob flag`)
)

// spellings returns the keys by which a column may be known: its whole name,
// and what is left without the words that only say whose or what type it is.
// In table emails, email_sent_at is "sent", but payment_failed_at is not "failed".
func (in *inference) spellings(c survey.Column) []string {
	parts := words(c.Name)
	for len(parts) > 1 && (timeWords.has(parts[len(parts)-1]) && isTime(c) || typeWords.has(parts[len(parts)-1])) {
		parts = parts[:len(parts)-1]
	}
	keys := []string{strings.Join(parts, "")}
	if c.Class == survey.Timestamp || c.Class == survey.Boolean {
		keys = append(keys, core(c.Name))
	}
	for len(parts) > 1 && (in.ownWord(parts[0]) || in.statusWord(parts[0])) {
		parts = parts[1:]
		keys = append(keys, strings.Join(parts, ""))
	}
	return keys
}

// statusWord reports whether the status is named for word, as synced is for sync.
func (in *inference) statusWord(word string) bool {
	return slices.ContainsFunc(words(in.mapping.Status.Column), func(own string) bool { return stem(own) == stem(word) })
}

// ownWord reports whether word names the job itself, not something it refers to.
func (in *inference) ownWord(word string) bool {
	return jobWords.has(word) || slices.ContainsFunc(words(in.table.Relation.Name), func(own string) bool {
		return stem(own) == stem(word) || own == strings.TrimSuffix(word, "y")+"ies"
	})
}

// isTime also takes what a name such as available_at says is a time.
func isTime(c survey.Column) bool {
	return c.Class == survey.Timestamp || c.Class == survey.Date || strings.HasSuffix(strings.Join(words(c.Name), " "), " at")
}

// called returns a test for the columns that go by a name in the vocabulary.
func (in *inference) called(v vocabulary) func(survey.Column) bool {
	return func(c survey.Column) bool { return slices.ContainsFunc(in.spellings(c), v.has) }
}

// bestCalled returns the columns that go by a name in the first tier that has any.
func (in *inference) bestCalled(columns []survey.Column, tiers []vocabulary) []survey.Column {
	for _, v := range tiers {
		if found := filter(columns, in.called(v)); len(found) > 0 {
			return found
		}
	}
	return nil
}

func (in *inference) inferID() error {
	if in.mapping.ID == "" {
		tiers := rule(ID).names
		own := filter(in.table.Columns, func(c survey.Column) bool { return c.References.Column == "" })
		found := best(in.table.Columns,
			func(c survey.Column) bool { return c.Unique && c.PrimaryKey },
			func(c survey.Column) bool { return c.Unique && c.NotNull && in.called(tiers[0])(c) },
			func(c survey.Column) bool { return key(c.Name) == "id" },
			func(c survey.Column) bool { return c.Unique && c.NotNull })
		if len(found) == 0 {
			found = in.bestCalled(own, tiers)
		}
		if len(found) == 0 { // A partitioned table's key must include its time or its tenant.
			found = filter(own, func(c survey.Column) bool { return c.PrimaryKey && !isTime(c) })
		}
		switch len(found) {
		case 0:
			return ask(oneOf("id", names(in.table.Columns), "%q identifies a row"),
				"%s has no key or id column; name a column with unique values in --id, one of %s", in.table.Relation, list(names(in.table.Columns)))
		case 1:
			in.mapping.ID = found[0].Name
		default:
			return ask(oneOf("id", names(found), "%q identifies a row"), "the id could be any of %s; choose one with --id", list(names(found)))
		}
	}
	in.mapping.IDType = in.column(ID).BaseType
	return nil
}
