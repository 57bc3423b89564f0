package operate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/adopted"
	"github.com/canaryq/canaryq/internal/store/catalog"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/xslices"
)

// Audit is `canaryq doctor`: it audits the tables of the named queues, or those that the request names.
func Audit(ctx context.Context, db *store.DB, names []string, request catalog.Request) (checkup doctor.Checkup, err error) {
	adoptions, unread := readAdoptions(ctx, db)
	ofQueues := request.Table == "" && !request.All
	if unread != nil && store.StateOf(unread) != store.InsufficientPrivilege && ofQueues {
		return checkup, fmt.Errorf("%w; or audit any table with --table or --all", unread)
	}
	for _, name := range names {
		request.Queues = append(request.Queues, auditTarget(adoptions, name))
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
	if db.IsUnverified() {
		checkup.Connection = []doctor.Finding{doctor.UnverifiedServer()}
	}
	if unread != nil && ofQueues {
		checkup.Mappings = []doctor.Finding{{Severity: doctor.Warning, Topic: doctor.Grants, Message: "The mappings cannot be read, " +
			"so no adopted table was audited: " + store.Classify(unread).Detail + ". Audit again as a role that can read them, or after the fix."}}
	}
	for _, a := range adoptions {
		audited := func(r doctor.Report) bool { return r.Table == a.Mapping.Table.String() }
		if slices.Contains(names, a.Queue) && (request.Table == "" || slices.ContainsFunc(checkup.Reports, audited)) {
			checkup.Mappings = append(checkup.Mappings, adopt.Review(ctx, db, a.Queue, a.Mapping)...)
		}
	}
	return checkup, nil
}

func readAdoptions(ctx context.Context, db *store.DB) ([]admin.Adoption, error) {
	if err := db.CheckSchema(ctx); err != nil {
		return nil, err
	}
	return admin.Mappings(ctx, db)
}

// auditTarget says what to audit for a queue.
func auditTarget(adoptions []admin.Adoption, queue string) doctor.Target {
	a, isAdopted := xslices.Find(adoptions, func(a admin.Adoption) bool { return a.Queue == queue })
	if !isAdopted {
		return doctor.Target{Table: doctor.OwnJobs}
	}
	target := doctor.TargetOf(a.Mapping)
	target.Role = a.WorkerRole
	target.Census = strings.TrimPrefix(adopted.New(nil, queue, a.Revision, a.Mapping).Census().Function, doctor.OwnSchema+".")
	return target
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
