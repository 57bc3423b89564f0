package operate

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/catalog"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/queues"
)

// Audit is `canaryq doctor`: it audits the tables of the named queues, or those that the request names.
func Audit(ctx context.Context, db *store.DB, names []string, request catalog.Request) (checkup doctor.Checkup, err error) {
	all, unread := queues.ReadEach(ctx, db, names)
	firstOwn := slices.IndexFunc(all, func(q queues.Settings) bool { return q.Mapping == nil })
	for i, queue := range names {
		if unread == nil && all[i].Mapping == nil && i != firstOwn {
			continue // The queues of canaryq.jobs are audited alike.
		}
		target, err := queues.AuditTarget(ctx, db, queue)
		if err == nil {
			request.Queues = append(request.Queues, target)
		} else if request.Table == "" && !request.All {
			return checkup, fmt.Errorf("%w; or audit any table with --table or --all", err)
		}
	}
	audit := func(tx pgx.Tx) error {
		checkup, err = catalog.Examine(ctx, tx, request)
		return err
	}
	// The audit comes first, since it says plainly if a table is missing or locked.
	if err = db.ReadOnly(ctx, audit); err != nil {
		return checkup, err
	}
	request.Libraries, err = libraryNeeds(ctx, db, request)
	if len(request.Libraries) > 0 {
		err = db.ReadOnly(ctx, audit)
	}
	if err != nil {
		return checkup, err
	}
	for _, queue := range all {
		audited := func(r doctor.Report) bool { return r.Table == queue.Mapping.Table.String() }
		if unread == nil && queue.Mapping != nil && (request.Table == "" || slices.ContainsFunc(checkup.Reports, audited)) {
			checkup.Mappings = append(checkup.Mappings, adopt.Review(ctx, db, queue.Name, *queue.Mapping)...)
		}
	}
	return checkup, nil
}

// libraryNeeds recognises queue libraries among the audited tables that no mapping
// describes, or only one from before presets listed what their workers need.
func libraryNeeds(ctx context.Context, db *store.DB, request catalog.Request) (map[mapping.Relation]mapping.Needs, error) {
	var tables []mapping.Relation
	if request.Table != "" {
		table, err := catalog.Resolve(ctx, db, request.Table)
		if err != nil {
			return nil, err
		}
		tables = append(tables, table)
	} else {
		for _, queue := range request.Queues {
			if queue.Watched && !queue.Needs.Any() {
				tables = append(tables, queue.Table)
			}
		}
	}
	libraries := map[mapping.Relation]mapping.Needs{}
	for _, table := range tables {
		needs, err := adopt.LibraryNeeds(ctx, db, table)
		if err != nil && store.StateOf(err) != store.InsufficientPrivilege { // The audit itself needs no right to the schema.
			return nil, err
		}
		if needs.Any() {
			libraries[table] = needs
		}
	}
	return libraries, nil
}
