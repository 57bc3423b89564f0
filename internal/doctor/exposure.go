package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/xslices"
)

// EndUsers returns the roles that stand for anyone at all: PUBLIC first, then
// those that Supabase's API acts as.
func EndUsers() []string { return []string{public, "anon", "authenticated"} }

// An Object is a function or sequence, with the end users that may use it.
type Object struct {
	Function

	Sequence bool
	Users    []string
}

// Exposed returns a warning for each relation of a schema, and each of the
// objects, that an end user can reach unguarded.
func Exposed(facts Facts, schema string, objects []Object) []Finding {
	var findings []Finding
	for _, r := range facts.Relations {
		if r.Schema == schema {
			findings = append(findings, facts.exposure(r, func(Relation) bool { return true })...)
		}
	}
	for _, o := range objects {
		what := "call function " + shownRelation(o.Relation) + ", which runs with its owner's rights"
		object := "FUNCTION " + o.signature()
		if o.Sequence {
			what = "use sequence " + shownRelation(o.Relation)
			object = "SEQUENCE " + qualified(o.Relation)
		}
		findings = append(findings, exposureWarning(o.Users, what, "ALL", object)...)
	}
	return findings
}

// exposureOf looks at every way into a job table: itself, its partitions, which
// have policies of their own, and the views over it.
func (f Facts) exposureOf(route []step) []Finding {
	holdsJobs := map[mapping.Relation]bool{}
	for _, s := range route {
		if s.written && s.Kind != view {
			for _, member := range f.family(s.Relation) {
				holdsJobs[member.Relation] = true
			}
		}
	}
	var findings []Finding
	for _, r := range f.Relations {
		findings = append(findings, f.exposure(r, func(r Relation) bool { return holdsJobs[r.Relation] })...)
	}
	return findings
}

func (f Facts) exposure(entry Relation, private func(Relation) bool) []Finding {
	var users, commands []string
	for _, c := range []command{selecting, inserting, updating, deleting} {
		for _, user := range EndUsers() {
			if entry.Rights[user].Schema && f.unguarded(entry, user, c, private) {
				users = xslices.AppendUnique(users, user)
				commands = xslices.AppendUnique(commands, string(c))
			}
		}
	}
	what := fmt.Sprintf("%s any row of %s", strings.ToLower(list(commands)), entry.label())
	return exposureWarning(users, what, strings.Join(commands, ", "), qualified(entry.Relation))
}

// unguarded reports whether a user's command gets to every row of a private table.
func (f Facts) unguarded(entry Relation, user string, c command, private func(Relation) bool) bool {
	if !entry.Rights[user].allow(c) || c != selecting && !entry.Updatable {
		return false
	}
	reached := false
	for _, s := range f.route(entry, user) {
		if c != selecting && !s.written {
			continue
		}
		if !s.Rights[s.actor].allow(c) || f.security(s, user).allows(c) < allRows {
			return false
		}
		reached = reached || private(s.Relation)
	}
	return reached
}

func exposureWarning(users []string, what, privileges, object string) []Finding {
	if len(users) == 0 {
		return nil
	}
	who := named("Role", "Roles", users)
	grantees := identifiers(users)
	if slices.Contains(users, public) {
		who = "Every role (PUBLIC)"
		grantees = strings.Replace(grantees, identifier(public), "PUBLIC", 1)
	}
	return []Finding{{
		Severity: Warning,
		Topic:    Exposure,
		Message:  fmt.Sprintf("%s can %s.", who, what),
		SQL:      []string{fmt.Sprintf("REVOKE %s ON %s FROM %s;", privileges, object, grantees)},
	}}
}
