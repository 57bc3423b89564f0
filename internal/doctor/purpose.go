package doctor

import (
	"cmp"
	"maps"
	"slices"

	"github.com/canaryq/canaryq/internal/xslices"
)

// A Purpose is what a role is for. It decides what the role needs, and so all that a fix may offer it.
type Purpose string

// The purposes.
const (
	Worker   Purpose = "worker" // Or `serve`, which has the same rights.
	Producer Purpose = "producer"
	Enqueuer Purpose = "enqueuer"
	// Owner is the role with whose rights canaryq's functions run.
	Owner Purpose = "owner"
	// Other is any other role. Whether it should see jobs is not canaryq's to say.
	Other Purpose = "other"
)

func (p Purpose) writes() bool { return p == Worker || p == Owner }

// An Installation is who may do what in schema canaryq. It is decoded from the
// JSON of the catalog package's installation.sql, and is empty if there is no such schema.
type Installation struct {
	Current  string // The connection's role.
	Database string
	Owner    string // Of the function enqueue.
	// Roles has each that a grant names, the members of those that cannot log in, and those asked about.
	Roles   map[string]Grantee
	Secured []SecuredTable
}

// A Grantee is a role, or PUBLIC.
type Grantee struct {
	Rights      []Right  // Those granted to it by name, on a table or any of its columns.
	Inherits    []string // The grantees whose rights it has, itself included. PUBLIC is left out.
	Exempt      bool     // From every policy.
	Administers bool     // It has the rights of the schema's owner.
	// Listed means that it has rights by a grant to itself or to its group. A group that cannot log in is left to its members, if it has any.
	Listed bool

	// NoLogin means that no member can log in either. ReadOnly is the default of its sessions in this database.
	NoLogin, NoConnect, ReadOnly bool
}

// A SecuredTable has row-level security on.
type SecuredTable struct {
	Name   string
	Owner  string
	Forced bool
}

// Has reports whether the schema has a table or function of this name.
func (in Installation) Has(name string) bool {
	for _, role := range in.Roles { // Its owner has rights to it, if no other role does.
		if slices.ContainsFunc(role.Rights, func(r Right) bool { return r.Name == name }) {
			return true
		}
	}
	return false
}

// holds leaves out what PUBLIC may do, which says nothing of what one role is for.
func (in Installation) holds(role string, right Right) bool {
	return slices.ContainsFunc(in.Roles[role].Inherits, func(from string) bool { return slices.Contains(in.Roles[from].Rights, right) })
}

func (in Installation) may(role string, right Right) bool {
	return in.holds(role, right) || slices.Contains(in.Roles[public].Rights, right)
}

func (in Installation) marksOfWorker(role string) int {
	if isEndUser(role) {
		return 0
	}
	return len(xslices.Filter(workerMarks, func(mark Right) bool { return in.holds(role, mark) }))
}

// Purpose says what a role is for, going by what it has been granted.
func (in Installation) Purpose(role string) Purpose {
	enqueues := in.holds(role, Right{executing, "enqueue"}) || in.holds(role, BulkRights[0])
	switch {
	case in.marksOfWorker(role) == len(workerMarks):
		return Worker
	case enqueues && in.holds(role, Right{selecting, OwnJobs.Name}):
		return Producer
	case enqueues:
		return Enqueuer
	}
	return Other
}

// listed returns the roles that were given rights in order to use the queues.
func (in Installation) listed() []string {
	return xslices.Filter(slices.Sorted(maps.Keys(in.Roles)), func(name string) bool {
		role := in.Roles[name]
		return name != public && !role.Administers && (role.Listed || name == in.Current)
	})
}

// Workers returns the roles that have a worker's rights, and no administrator's.
func (in Installation) Workers() []string {
	return xslices.Filter(in.listed(), func(role string) bool { return in.Purpose(role) == Worker })
}

// WorkersOf returns the roles that work a queue's table. With none known, it is the connection's.
func (in Installation) WorkersOf(t Target) []string {
	workers := in.Workers()
	if len(workers) == 0 { // One that has lost some of its rights is still meant.
		workers = xslices.Filter(in.listed(), func(role string) bool { return in.marksOfWorker(role) > 0 })
	}
	switch {
	case t.Table == OwnJobs && len(workers) > 0:
		return workers
	case slices.Contains(workers, in.Current) && t.Census != "" && in.holds(in.Current, Right{executing, t.Census}):
		return xslices.AppendUnique([]string{t.Role}, in.Current)
	}
	return []string{cmp.Or(t.Role, in.Current)}
}

// Targets returns a table's target once for each role that uses the table, or else for the role that was asked about.
func (in Installation) Targets(t Target, asked string) []Target {
	isOwn := t.Table == OwnJobs && in.Owner != ""
	switch {
	case isOwn:
		t = Target{Table: OwnJobs, Deletes: true}
	case t.Table.Schema == OwnSchema && in.Owner != "" && t.Table != ownLeases:
		return nil // See [Installation.Findings].
	}
	as := func(role string) Target {
		target := t
		target.Role = role
		switch {
		case isOwn && role == in.Owner && in.isBound(role, OwnJobs.Name):
			target.Purpose = Owner
			target.Inserts = true
		case isOwn:
			target.Purpose = in.Purpose(role)
		case t.Role != "" && role != t.Role && in.Purpose(role) != Worker:
			target.Purpose = Other
		}
		return target
	}
	if asked != "" {
		return []Target{as(asked)}
	}
	roles := in.WorkersOf(t)
	if !isOwn {
		return xslices.Map(roles, as)
	}
	for _, role := range in.listed() {
		if in.Purpose(role) != Other || role == in.Current || in.holds(role, Right{selecting, OwnJobs.Name}) && !isEndUser(role) {
			roles = xslices.AppendUnique(roles, role)
		}
	}
	if in.isBound(in.Owner, OwnJobs.Name) {
		roles = xslices.AppendUnique(roles, in.Owner)
	}
	return xslices.Map(roles, as)
}

// LeaseTargets returns a target for each of the queues' workers that policies bind on canaryq.leases.
func (in Installation) LeaseTargets(queues []Target) (targets []Target) {
	for _, t := range queues {
		works := t.Purpose == Worker || t.Purpose == "" && t.Census != ""
		if works && in.isBound(t.Role, ownLeases.Name) {
			targets = append(targets, Target{Table: ownLeases, Role: t.Role, Deletes: true, Inserts: true})
		}
	}
	return targets
}

// isBound reports whether policies bind a role on one of the schema's tables.
func (in Installation) isBound(name, table string) bool {
	role := in.Roles[name]
	secured, ok := xslices.Find(in.Secured, func(t SecuredTable) bool { return t.Name == table })
	return ok && !role.Exempt && (secured.Forced || !slices.Contains(role.Inherits, secured.Owner))
}
