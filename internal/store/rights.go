package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/canaryq/canaryq/internal/store/mapping"
)

// Whoever owns a table or view decides what code its users run: in the view, a
// policy, a trigger or an index. An operator's command therefore uses a user's
// table only through this file, which keeps the operator's rights from that code.

// LesserOwner returns the table's owner, if the current role has that role's
// rights and more. Otherwise it returns "".
func LesserOwner(ctx context.Context, tx pgx.Tx, table mapping.Relation) (owner string, err error) {
	err = tx.QueryRow(ctx, `SELECT coalesce((SELECT pg_get_userbyid(relowner)::text
		FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace WHERE nspname = $1 AND relname = $2
			AND pg_has_role(relowner, 'USAGE') AND NOT pg_has_role(relowner, current_user, 'USAGE')), '')`,
		table.Schema, table.Name).Scan(&owner)
	return owner, err
}

// ForTable returns the DB through which a command uses a queue's table. For an
// administrator, and a table that a lesser role owns, that has the rights of the
// worker's role or, if that is "", of the owner. Its batches only read.
func (db *DB) ForTable(ctx context.Context, table mapping.Relation, workerRole string) (*DB, error) {
	lesser := *db
	err := db.ReadOnly(ctx, func(tx pgx.Tx) error {
		owner, err := LesserOwner(ctx, tx, table)
		if err != nil || owner == "" || workerRole == db.Role() {
			return err
		}
		role := cmp.Or(workerRole, owner)
		var administers, mayAct, shutOut bool
		err = tx.QueryRow(ctx, `SELECT pg_has_role(nspowner, 'USAGE'),
				coalesce((SELECT pg_has_role(oid, 'USAGE') FROM pg_roles WHERE rolname = $1), false),
				NOT has_schema_privilege($2::name, oid, 'USAGE')
			FROM pg_namespace WHERE nspname = 'canaryq'`, role, owner).Scan(&administers, &mayAct, &shutOut)
		switch {
		case err != nil || !administers:
			return err
		case !mayAct:
			return fmt.Errorf("%s may run code of its owner, %s, so it is used only with the rights of the worker's role: "+
				"connect as %s, or run GRANT %s TO %s", table, owner, role, mapping.Quote(role), mapping.Quote(db.Role()))
		case shutOut && workerRole == "":
			return fmt.Errorf("%s is used with the rights of its owner, %s, who may not use the schema canaryq: "+
				"run ALTER TABLE %s OWNER TO %s", table, owner, table.SQL(), mapping.Quote(db.Role()))
		}
		lesser.as = role
		return nil
	})
	return &lesser, err
}

// As returns a DB whose batches only read, with another role's rights, to learn
// what that role sees. It is nil if this role may not act as that one.
func (db *DB) As(ctx context.Context, role string) (*DB, error) {
	if role == db.Role() {
		return db, nil
	}
	var mayAct bool
	err := db.ReadOnly(ctx, func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, `SELECT coalesce((SELECT pg_has_role(oid, 'USAGE') FROM pg_roles WHERE rolname = $1), false)
			AND has_database_privilege(current_database(), 'TEMPORARY') AND NOT pg_is_in_recovery()`, role).Scan(&mayAct)
	})
	if err != nil || !mayAct {
		return nil, err
	}
	acting := *db
	acting.as = role
	return &acting, nil
}

// ActingRole is the role that [DB.ForTable] chose, for [ReadAs] and [WriteAs].
func (db *DB) ActingRole() string { return db.as }

// ReadAs runs a batch with role's rights, or the current role's if that is "".
// Each of its queries is one statement, and whatever that changes is undone.
func ReadAs(ctx context.Context, tx pgx.Tx, role string, batch *pgx.Batch) error {
	for _, query := range batch.QueuedQueries {
		undone, err := tx.Begin(ctx)
		if err != nil {
			return err
		}
		if err := cmp.Or(sendAs(ctx, undone, role, query), undone.Rollback(ctx)); err != nil {
			return err
		}
	}
	return nil
}

// WriteAs runs one statement with role's rights, and keeps its changes. It must
// come last in its transaction, whose settings the role's code may have changed.
func WriteAs(ctx context.Context, tx pgx.Tx, role string, query *pgx.QueuedQuery) error {
	if err := sendAs(ctx, tx, role, query); err != nil || role == "" {
		return err
	}
	// At the commit, deferred triggers and held cursors would run with our rights.
	if err := sendAs(ctx, tx, role, &pgx.QueuedQuery{SQL: `SET CONSTRAINTS ALL IMMEDIATE`}); err != nil {
		return err
	}
	return ExecAll(ctx, tx, `CLOSE ALL; DISCARD TEMP; RESET ALL; SET LOCAL ROLE `+mapping.Quote(role))
}

func sendAs(ctx context.Context, tx pgx.Tx, role string, query *pgx.QueuedQuery) error {
	if role != "" {
		if err := wrap(ctx, tx, role, query); err != nil {
			return err
		}
	}
	return tx.SendBatch(ctx, &pgx.Batch{QueuedQueries: []*pgx.QueuedQuery{query}}).Close()
}

// wrap turns a query into the call of a temporary SECURITY DEFINER function of
// role's. SET ROLE would not do, since the code being run could undo it.
func wrap(ctx context.Context, tx pgx.Tx, role string, query *pgx.QueuedQuery) error {
	if err := numberArguments(ctx, tx.Conn(), query); err != nil {
		return err
	}
	shape, err := tx.Conn().PgConn().Prepare(ctx, "", query.SQL, nil) // This neither plans nor runs it.
	if err != nil {
		return err
	}
	parameters, results, err := declare(ctx, tx, shape)
	if err != nil {
		return err
	}
	function := "pg_temp.canaryq_" + rand.Text()
	err = ExecAll(ctx, tx, fmt.Sprintf(`SET LOCAL check_function_bodies = off;
		CREATE FUNCTION %[1]s(%s) RETURNS %s LANGUAGE sql SECURITY DEFINER AS %s;
		ALTER FUNCTION %[1]s OWNER TO %[5]s`,
		function, parameters, results, mapping.Literal(query.SQL), mapping.Quote(role)))
	arguments := make([]string, len(shape.ParamOIDs))
	for i := range arguments {
		arguments[i] = "$" + strconv.Itoa(i+1)
	}
	query.SQL = "SELECT * FROM " + function + "(" + strings.Join(arguments, ", ") + ")"
	return err
}

// declare returns the parameters and the RETURNS clause of a function of this shape.
func declare(ctx context.Context, tx pgx.Tx, shape *pgconn.StatementDescription) (parameters, results string, err error) {
	types := slices.Clone(shape.ParamOIDs)
	for _, field := range shape.Fields {
		types = append(types, field.DataTypeOID)
	}
	var names []string
	if len(types) > 0 {
		err = tx.QueryRow(ctx, `SELECT ARRAY(SELECT pg_catalog.format_type(type, -1)
			FROM pg_catalog.unnest($1::oid[]) WITH ORDINALITY t (type, n) ORDER BY n)`, types).Scan(&names)
		if err != nil {
			return "", "", err
		}
	}
	parameters, columns := strings.Join(names[:len(shape.ParamOIDs)], ", "), names[len(shape.ParamOIDs):]
	if len(columns) == 0 {
		return parameters, "pg_catalog.void", nil
	}
	for i := range columns {
		columns[i] = "cq_result_" + strconv.Itoa(i) + " " + columns[i]
	}
	return parameters, "TABLE (" + strings.Join(columns, ", ") + ")", nil
}
