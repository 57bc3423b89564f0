package doctor

import (
	"fmt"
	"maps"
	"slices"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/internal/xslices"
)

// Findings returns what is wrong in the rest of the schema, beside its job table, for one role or with "" for all.
func (in Installation) Findings(asked string) []Finding {
	if in.Owner == "" {
		return nil
	}
	roles := append(in.listed(), in.Owner)
	if asked != "" {
		roles = []string{asked}
	}
	a := new(audit)
	a.securedTables(in, roles)
	for _, role := range roles {
		a.workerGrants(in, role)
		a.workerLogin(in, role)
	}
	a.sortFindings()
	return a.Findings
}

// workerGrants leaves the job table to its own report.
func (a *audit) workerGrants(in Installation, role string) {
	marks := in.marksOfWorker(role)
	lacking := xslices.Filter(WorkerRights, func(r Right) bool { return r.Name != OwnJobs.Name && !in.may(role, r) })
	switch {
	case marks == 0 || len(lacking) == 0 || in.Roles[role].Administers:
	case marks == len(workerMarks):
		fix := xslices.Map(lacking, func(r Right) string { return r.Grant(role) })
		a.add(Error, Grants, fix, "Role %s is a worker's, and lacks %s.", shown(role), list(xslices.Map(lacking, Right.String)))
	default:
		severity := Warning
		if len(in.Workers()) == 0 {
			severity = Error
		}
		a.add(severity, Grants, nil, "Role %s has only some of a worker's rights. %s", shown(role), ifWorker(role))
	}
}

// workerLogin finds what keeps a worker out whatever its grants. An operator may have done that to stop it.
func (a *audit) workerLogin(in Installation, name string) {
	role := in.Roles[name]
	if in.Purpose(name) != Worker || role.Administers {
		return
	}
	barred := func(trouble, fix string) {
		a.Findings = append(a.Findings, Finding{
			Severity: Error, Topic: Grants, Message: "Role " + shown(name) + " is a worker's, and " + trouble + ".",
			SQL: []string{fix}, OnlyIf: "that was not meant",
		})
	}
	who, database := identifier(name), identifier(in.Database)
	if role.NoLogin && name != in.Current {
		barred("may not log in", "ALTER ROLE "+who+" LOGIN;")
	}
	if role.NoConnect {
		barred("may not connect to this database", "GRANT CONNECT ON DATABASE "+database+" TO "+who+";")
	}
	if role.ReadOnly {
		barred("its sessions are read-only", "ALTER ROLE "+who+" IN DATABASE "+database+" SET default_transaction_read_only = off;")
	}
}

func ifWorker(role string) string {
	return "If workers connect as it, run `canaryq migrate --worker-role " + text.Printable(text.Shell(role)) + "`."
}

// securedTables finds row-level security where no policy can help: canaryq reads these tables whole or not at all.
func (a *audit) securedTables(in Installation, roles []string) {
	var names, blinded, fix []string
	for _, table := range in.Secured {
		bound := xslices.Filter(roles, func(role string) bool { return in.isBound(role, table.Name) && in.needs(role, table.Name) })
		if len(bound) == 0 || table.Name == OwnJobs.Name || table.Name == ownLeases.Name {
			continue
		}
		names = append(names, table.Name)
		blinded = xslices.AppendUnique(blinded, bound...)
		name := qualified(mapping.Relation{Schema: OwnSchema, Name: table.Name})
		for _, role := range slices.Sorted(maps.Keys(in.Roles)) {
			if unmeant := in.heldBack(role, table.Name); len(unmeant) > 0 {
				fix = append(fix, fmt.Sprintf("REVOKE %s ON %s FROM %s;", commandList(unmeant), name, grantee(role)))
			}
		}
		fix = append(fix, "ALTER TABLE "+name+" DISABLE ROW LEVEL SECURITY;")
	}
	if len(names) > 0 {
		a.add(Error, Policies, fix, "Row-level security keeps %s from all of canaryq's %s, where no policy will do. "+
			"The fix turns it off there, and first revokes any grant that only it holds back.", named("role", blinded), named("table", names))
	}
}

// needs reports whether a role's purpose calls for one of the schema's tables.
func (in Installation) needs(role, table string) bool {
	switch {
	case role == in.Owner:
		return true
	case in.Purpose(role) == Worker:
		return slices.Contains(WorkerRights, Right{selecting, table})
	}
	return slices.Contains(ProducerRights, Right{selecting, table}) && in.holds(role, Right{selecting, table})
}

// heldBack returns what a role was granted on a secured table, has no need of, and would gain without the policies.
func (in Installation) heldBack(role, table string) []command {
	if !in.isBound(role, table) || in.Purpose(role) == Worker {
		return nil
	}
	return xslices.Filter([]command{selecting, inserting, updating, deleting}, func(c command) bool {
		right := Right{c, table}
		return slices.Contains(in.Roles[role].Rights, right) && !slices.Contains(ProducerRights, right)
	})
}
