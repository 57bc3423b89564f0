package observe

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/xslices"
)

// censusCeiling bounds a census whatever its caller asks for.
const censusCeiling = 2_000_000

// A Census is a function that counts, with the rights of the table's owner, the
// rows that the worker should see. The worker counts by the same predicates in
// the same statement, so any difference is rows hidden from it.
type Census struct {
	Function  string
	Table     mapping.Relation
	Templates *store.Templates
}

func (c Census) Signature() string { return c.Function + "(text, integer, text[], boolean)" }

func (c Census) GrantSQL(role string) string {
	return "GRANT EXECUTE ON FUNCTION " + c.Signature() + " TO " + mapping.Quote(role)
}

// Create makes the function and gives it to the table's owner: whoever owns a
// table can make its readers run their code, so no stronger role may read it.
func (c Census) Create(ctx context.Context, tx pgx.Tx) error {
	var owner string
	var mayCreate, mayActAsOwner bool
	err := tx.QueryRow(ctx, `SELECT pg_get_userbyid(relowner), has_schema_privilege(relowner, 'canaryq', 'CREATE'),
		pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = $1::regclass`, c.Table.SQL()).Scan(&owner, &mayCreate, &mayActAsOwner)
	if err != nil {
		return err
	}
	if !mayActAsOwner {
		return fmt.Errorf("the census of %s must belong to its owner, %s: run this as a member of that role", c.Table, owner)
	}
	handOver := []string{"ALTER FUNCTION " + c.Signature() + " OWNER TO " + mapping.Quote(owner)}
	if !mayCreate { // PostgreSQL asks this of a new owner, unless a superuser hands over.
		handOver = []string{
			"GRANT CREATE ON SCHEMA canaryq TO " + mapping.Quote(owner), handOver[0],
			"REVOKE CREATE ON SCHEMA canaryq FROM " + mapping.Quote(owner),
		}
	}
	if err := c.replace(ctx, tx); err != nil {
		return err
	}
	return store.ExecAll(ctx, tx, append([]string{"CALL canaryq.make_private(" + mapping.Literal(c.Signature()) + ")"}, handOver...)...)
}

// Regenerate replaces the function's body, which keeps its owner and grants. A
// function that is gone is made anew for the readers, unless its table is gone too.
func (c Census) Regenerate(ctx context.Context, tx pgx.Tx, readers ...string) error {
	var exists, hasTable bool
	err := tx.QueryRow(ctx, `SELECT to_regprocedure($1) IS NOT NULL, EXISTS (SELECT FROM pg_class c
			JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $2 AND relname = $3),
		ARRAY(SELECT rolname::text FROM pg_roles WHERE rolname = ANY ($4::text[]))`,
		c.Signature(), c.Table.Schema, c.Table.Name, readers).Scan(&exists, &hasTable, &readers)
	switch {
	case err != nil || !hasTable:
		return err
	case exists:
		return c.replace(ctx, tx)
	}
	if err := c.Create(ctx, tx); err != nil {
		return err
	}
	return store.ExecAll(ctx, tx, xslices.Map(readers, c.GrantSQL)...)
}

func (c Census) replace(ctx context.Context, tx pgx.Tx) error {
	body, _, err := store.Args{"queue": ""}.RewriteQuery(ctx, nil, c.Templates.Render("census", censusCeiling), nil) // @queue becomes $1.
	if err != nil {
		return err
	}
	// STABLE makes it share its caller's snapshot; otherwise arriving jobs look hidden.
	// Its plans may be cached, unlike the worker's: a stale one still counts every row.
	return store.ExecAll(ctx, tx, `CREATE OR REPLACE FUNCTION `+c.Function+`(
			text, integer, text[], boolean, OUT jobs integer, OUT canary boolean, OUT matches integer)
		LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET row_security = off
		SET plan_cache_mode = force_generic_plan AS `+mapping.Literal(body))
}
