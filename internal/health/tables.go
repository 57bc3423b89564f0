package health

import (
	"fmt"
	"strings"

	"github.com/canaryq/canaryq/queue"
)

// TablesHidden is the verdict when policies bind a role on canaryq's own tables,
// other than those that hold jobs and leases.
func TablesHidden(role string, tables []string) queue.Verdict {
	fix := "Grants already keep other roles from these tables. Run as their owner:"
	for _, table := range tables {
		fix += "\nALTER TABLE " + table + " DISABLE ROW LEVEL SECURITY;"
	}
	return queue.Verdict{
		State: queue.Blind, Cause: queue.TableHidden, Fix: fix,
		Summary: fmt.Sprintf("Row-level security keeps role %s from reading all of %s, so it may miss a schedule, an order or a mapping.",
			role, strings.Join(tables, ", ")),
	}
}

func checkTables(e Evidence) queue.Verdict {
	if len(e.HiddenTables) == 0 {
		return queue.Verdict{}
	}
	return TablesHidden(e.Snapshot.Role, e.HiddenTables)
}
