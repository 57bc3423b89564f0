package store

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store/mapping"
)

// censusCeiling bounds a census whatever its caller asks for.
const censusCeiling = 2_000_000

// A census is a function that counts, with the rights of the table's owner, the
// rows that the worker should see. The worker counts by the same predicates in
// the same statement, so any difference is rows hidden from it.
type census struct {
	function string
	table    mapping.Relation
	id       string // Quoted.
	idType   string
	canary   string // A predicate.

	// predicates takes the SQL that stands for the queue's name.
	predicates func(queue string) censusPredicates
}

type censusPredicates struct {
	scope   string   // The queue's rows.
	counted []string // Those that need a worker, one index range each.
}

func (c census) signature() string { return c.function + "(text, integer, text[], boolean)" }

func (c census) grantSQL(role string) string {
	return "GRANT EXECUTE ON FUNCTION " + c.signature() + " TO " + mapping.Quote(role)
}

// callSQL yields jobs, canary and matches: how many of ids exist or, if askAny,
// whether any row does. All are NULL when the owner cannot see every row either.
func (c census) callSQL(upTo, ids, askAny string) string {
	return c.function + "(@queue, " + upTo + ", " + ids + ", " + askAny + ")"
}

// create makes the function and gives it to the table's owner: whoever owns a
// table can make its readers run their code, so no stronger role may read it.
func (c census) create(ctx context.Context, tx pgx.Tx) error {
	var owner string
	var mayCreate, mayActAsOwner bool
	err := tx.QueryRow(ctx, `SELECT pg_get_userbyid(relowner), has_schema_privilege(relowner, 'canaryq', 'CREATE'),
		pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = $1::regclass`, c.table.SQL()).Scan(&owner, &mayCreate, &mayActAsOwner)
	if err != nil {
		return err
	}
	if !mayActAsOwner {
		return fmt.Errorf("the census of %s must belong to its owner, %s: run this as a member of that role", c.table, owner)
	}
	handOver := []string{"ALTER FUNCTION " + c.signature() + " OWNER TO " + mapping.Quote(owner)}
	if !mayCreate { // PostgreSQL asks this of a new owner, unless a superuser hands over.
		handOver = []string{
			"GRANT CREATE ON SCHEMA canaryq TO " + mapping.Quote(owner), handOver[0],
			"REVOKE CREATE ON SCHEMA canaryq FROM " + mapping.Quote(owner),
		}
	}
	return execAll(ctx, tx, append([]string{
		c.createSQL(), "CALL canaryq.make_private(" + mapping.Literal(c.signature()) + ")",
	}, handOver...)...)
}

func (c census) createSQL() string {
	table := c.table.SQL()
	predicates := c.predicates("$1")
	body := `#variable_conflict use_column
BEGIN
	IF NOT EXISTS (SELECT FROM pg_class WHERE oid = to_regclass(` + mapping.Literal(table) + `)
			AND pg_get_userbyid(relowner) = current_user) THEN
		RETURN;
	END IF;
	jobs := ` + countSQL(table, predicates.counted, "least($2, "+strconv.Itoa(censusCeiling)+")") + `;
	canary := EXISTS (SELECT FROM ` + table + ` WHERE ` + c.canary + `);
	IF $3 IS NOT NULL THEN
		matches := (SELECT count(*) FROM ` + table + ` WHERE ` + c.id + ` = ANY ($3::` + c.idType + `[]) AND ` + predicates.scope + `);
	ELSIF $4 THEN
		matches := EXISTS (SELECT FROM ` + table + ` WHERE ` + predicates.scope + `)::integer;
	END IF;
EXCEPTION WHEN insufficient_privilege THEN
	jobs := NULL; canary := NULL; matches := NULL;
END`
	// STABLE makes it share its caller's snapshot; otherwise arriving jobs look hidden.
	// Its plans may be cached, unlike the worker's: a stale one still counts every row.
	return `CREATE FUNCTION ` + c.function + `(text, integer, text[], boolean, OUT jobs integer, OUT canary boolean, OUT matches integer)
		LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET row_security = off
		SET plan_cache_mode = force_generic_plan AS ` + mapping.Literal(body)
}

// countSQL counts the rows that match each predicate, up to a limit for each.
func countSQL(table string, predicates []string, limit string) string {
	counts := make([]string, len(predicates))
	for i, predicate := range predicates {
		counts[i] = "(SELECT count(*) FROM (SELECT FROM " + table + " WHERE " + predicate + " LIMIT " + limit + ") cq_counted)"
	}
	return strings.Join(counts, " + ")
}
