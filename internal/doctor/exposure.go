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

func isEndUser(role string) bool { return slices.Contains(EndUsers(), role) }

// An Object is a function or sequence, with the end users that may use it.
type Object struct {
	Function

	Sequence bool
	Users    []string
}

// Exposed returns a finding for each relation of a schema, and each of the
// objects, that an end user can reach unguarded.
func Exposed(facts Facts, schema string, objects []Object) []Finding {
	a := &audit{facts: facts}
	for _, r := range facts.Relations {
		if r.Schema == schema {
			a.target.Unmapped = r.Relation != OwnJobs
			a.exposure(r, func(Relation) bool { return true })
		}
	}
	for _, o := range objects {
		if o.Name == "enqueue" && slices.Equal(o.Users, []string{"authenticated"}) {
			continue // That is how signed-in users are let in to enqueue.
		}
		what := "call function " + shownRelation(o.Relation) + ", which runs with its owner's rights"
		object := "FUNCTION " + o.signature()
		if o.Sequence {
			what = "use sequence " + shownRelation(o.Relation)
			object = "SEQUENCE " + qualified(o.Relation)
		}
		a.exposed(Warning, o.Users, what, "ALL", object)
	}
	return a.Findings
}

// exposureOf looks at every way into a job table: itself, its partitions, which
// have policies of their own, and the views over it.
func (a *audit) exposureOf(route []step) {
	holdsJobs := map[mapping.Relation]bool{}
	for _, s := range route {
		if s.written && s.Kind != view {
			for _, member := range a.facts.family(s.Relation) {
				holdsJobs[member.Relation] = true
			}
		}
	}
	for _, r := range a.facts.Relations {
		a.exposure(r, func(r Relation) bool { return holdsJobs[r.Relation] })
	}
}

func (a *audit) exposure(entry Relation, private func(Relation) bool) {
	var users []string
	var commands []command
	for _, c := range []command{selecting, inserting, updating, deleting} {
		for _, user := range EndUsers() {
			if entry.Rights[user].Schema && a.facts.unguarded(entry, user, c, private) {
				users = xslices.AppendUnique(users, user)
				commands = xslices.AppendUnique(commands, c)
			}
		}
	}
	what := fmt.Sprintf("%s any row of %s", strings.ToLower(list(commands)), entry.label())
	// An application may rightly let anyone add a job, or read a table that is not known to hold any.
	severity := Warning
	if slices.ContainsFunc(commands, func(c command) bool { return c != inserting && (c != selecting || !a.target.Unmapped) }) {
		severity = Error
	}
	a.exposed(severity, users, what, commandList(commands), qualified(entry.Relation))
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

func (a *audit) exposed(severity Severity, users []string, what, privileges, object string) {
	if len(users) == 0 {
		return
	}
	who := named("Role", users)
	if slices.Contains(users, public) {
		who = "Every role (PUBLIC)"
	}
	revoke := fmt.Sprintf("REVOKE %s ON %s FROM %s;", privileges, object, strings.Join(xslices.Map(users, grantee), ", "))
	a.Findings = append(a.Findings, Finding{
		Severity: severity, Topic: Exposure, Message: who + " can " + what + ".", SQL: []string{revoke}, OnlyIf: "nothing depends on it",
	})
}

// UnverifiedServer is the finding for a URL that believes whoever answers.
func UnverifiedServer() Finding {
	return Finding{Severity: Warning, Topic: Exposure, Message: "CANARYQ_DATABASE_URL leaves this machine and does not verify the server, " +
		"so whoever is on the way can read the jobs. Add sslmode=verify-full or, on a network that you trust, sslmode=disable."}
}
