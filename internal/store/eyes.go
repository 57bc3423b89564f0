package store

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/canaryq/canaryq/internal/audit"
	"github.com/canaryq/canaryq/internal/sight"
	"github.com/canaryq/canaryq/internal/store/catalog"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

// Eyes gathers the evidence of sight for one queue. Each kind of table supplies
// the SQL that is particular to it.
type Eyes struct {
	db     *DB
	queue  string
	pins   pins
	census census
	own    bool
	m      mapping.Mapping // Unless own.

	canaryName       string
	columns, written []string

	headSQL      string // Yields the id, kind, turn and due time of up to @head jobs.
	runningSQL   string
	needsCareSQL string
}

// Table returns the job table's name.
func (e Eyes) Table() string { return e.census.table.String() }

// Look takes one snapshot with plain reads, which use no transaction id.
func (e Eyes) Look(ctx context.Context) (sight.Look, error) {
	look := sight.Look{Table: e.Table(), Canary: sight.Canary{Name: e.canaryName}}
	look.Identity.Table = look.Table
	if e.m.CanaryTable.Name != "" {
		look.Canary.TableName = e.m.CanaryTable.String()
	}
	args := pgx.NamedArgs{
		"queue": e.queue, "table": e.census.table.SQL(), "written": e.written,
		"limit": sight.CountLimit, "head": sight.HeadLength,
	}
	var head []headRow
	var counted pgtype.Int4
	err := e.db.pinned(ctx, e.pins, func(b *pgx.Batch) {
		b.Queue(e.lookSQL(), args).QueryRow(func(row pgx.Row) error {
			return row.Scan(&look.Role, &look.Identity.Database, &look.Identity.TableOID, &look.ReadOnly, &look.Writable,
				&look.Guarded, &look.Rules, &look.Shape, &look.Seen, &look.SeesAny, &counted, &look.Census.Canary, &look.Census.AnyRow,
				&look.Canary.Seen, &look.Canary.TableUnseen, &look.Counts.Running, &look.NeedsCare)
		})
		queueRows(b, &head, e.headSQL, args, pgx.RowToStructByPos)
	})
	look.Census.Taken, look.Census.Jobs = counted.Valid, int(counted.Int32)
	look.Head, look.OldestDue = waiting(head)

	look.Counts.Due = len(head)
	if len(head) >= sight.HeadLength {
		due := look.Seen
		if e.own {
			due -= look.Counts.Running
		}
		look.Counts.Due = min(max(due, len(head)), sight.CountLimit)
	}
	look.Counts.Hidden = min(max(look.Census.Jobs-look.Seen, 0), sight.CountLimit)
	return look, err
}

func (e Eyes) lookSQL() string {
	table, predicates := e.census.table.SQL(), e.census.predicates("@queue")
	// Rows that wait out a backoff or are dead may still look due. They must not
	// fill the count, or a hidden job behind them would never be found.
	upTo := "@limit::integer + (" + countSQL("canaryq.leases", []string{"queue = @queue"}, strconv.Itoa(censusCeiling-sight.CountLimit)) + ")::integer"
	canaryTableUnseen := "false"
	if e.m.CanaryTable.Name != "" {
		canaryTableUnseen = "NOT EXISTS (SELECT FROM " + e.m.CanaryTable.SQL() + ")"
	}
	columns := make([]string, len(e.columns))
	for i, column := range e.columns {
		columns[i] = mapping.Quote(column)
	}
	return `WITH cq_facts AS MATERIALIZED (` + tableFactsSQL + `),
		cq_up_to AS MATERIALIZED (SELECT ` + upTo + ` AS cq_limit),
		cq_any AS MATERIALIZED (
			SELECT NOT cq_guarded OR EXISTS (SELECT FROM ` + table + ` WHERE ` + predicates.scope + `) AS cq_sees_any FROM cq_facts),
		cq_columns AS (SELECT ` + strings.Join(columns, ", ") + ` FROM ` + table + `)
		SELECT cq_facts.*, ` + countSQL(table, predicates.counted, "(SELECT cq_limit FROM cq_up_to)") + `, cq_sees_any,
			cq_census.jobs, coalesce(cq_census.canary, false), coalesce(cq_census.matches > 0, false),
			EXISTS (SELECT FROM ` + table + ` WHERE ` + e.census.canary + `), ` + canaryTableUnseen + `,
			` + e.runningSQL + `, ` + e.needsCareSQL + `
		FROM cq_facts, cq_up_to, cq_any, ` + e.census.callSQL("cq_limit", "NULL", "NOT cq_sees_any") + ` cq_census`
}

const tableFactsSQL = `SELECT current_user::text,
		(SELECT system_identifier FROM pg_control_system()) || '/' || (SELECT oid FROM pg_database WHERE datname = current_database()),
		CASE relkind WHEN 'v' THEN 0 ELSE c.oid END::bigint,
		pg_is_in_recovery() OR current_setting('transaction_read_only')::boolean,
		coalesce((SELECT bool_and(has_column_privilege(c.oid, w, 'UPDATE')) FROM unnest(@written::text[]) w), true),
		relkind = 'v' OR row_security_active(c.oid) AS cq_guarded,
		concat(row_security_active(c.oid), ARRAY(SELECT xmin::text FROM pg_policy WHERE polrelid = c.oid)),
		concat(c.oid, ARRAY(SELECT xmin::text FROM pg_rewrite WHERE ev_class = c.oid),
			ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = c.oid))
	FROM pg_class c WHERE c.oid = @table::text::regclass`

type headRow struct {
	ID, Kind, Turn string
	Since          pgtype.Timestamptz
}

func waiting(head []headRow) (jobs []sight.Waiting, oldest time.Time) {
	for _, row := range head {
		jobs = append(jobs, sight.Waiting{ID: row.ID, Kind: row.Kind, Turn: row.Turn})
		if since := row.Since.Time; !since.IsZero() && (oldest.IsZero() || since.Before(oldest)) {
			oldest = since.UTC()
		}
	}
	return jobs, oldest
}

func (e Eyes) peek(ctx context.Context) ([]sight.Waiting, bool, error) {
	args := pgx.NamedArgs{"queue": e.queue, "limit": 1, "head": sight.HeadLength}
	var head []headRow
	var running []bool
	err := e.db.pinned(ctx, e.pins, func(b *pgx.Batch) {
		queueRows(b, &head, `SELECT * FROM (`+e.headSQL+`) cq_head WHERE `+notPausedSQL, args, pgx.RowToStructByPos)
		queueRows(b, &running, `SELECT `+e.runningSQL+` > 0`, args, pgx.RowTo[bool])
	})
	if err != nil {
		return nil, false, err
	}
	next, _ := waiting(head)
	return next, running[0], nil
}

// Audit reads from the catalog what the role may see and change.
func (e Eyes) Audit(ctx context.Context, role string) (audit.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	target := e.auditTarget()
	target.Role = role
	return catalog.Audit(ctx, e.db, target)
}

func (e Eyes) auditTarget() audit.Target {
	if e.own {
		return audit.Target{Table: ownRelation, Deletes: true}
	}
	return audit.Target{Table: e.m.Table, Scope: e.m.Where, Watched: e.m.Watch, Columns: e.written}
}

// anyHidden tells rows that were hidden from rows that were deleted.
func (e Eyes) anyHidden(ctx context.Context, ids []string) (bool, error) {
	var matches pgtype.Int4
	err := e.db.scanRow(ctx, e.pins, `SELECT matches FROM `+e.census.callSQL("0", "@ids::text[]", "false"),
		pgx.NamedArgs{"queue": e.queue, "ids": ids}, &matches)
	if err != nil || matches.Valid {
		return matches.Int32 > 0, err
	}
	// With no census, only total blindness can be told from a deletion.
	look, err := e.Look(ctx)
	if err != nil || look.SeesAny {
		return false, err
	}
	report, err := e.Audit(ctx, look.Role)
	return report.Read != audit.Full, err
}
