// Package observe reads the evidence of a queue's health from any kind of job table.
package observe

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/catalog"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/queue"
)

// Observer gathers the evidence of health for one queue. Each kind of table supplies
// the SQL that is particular to it.
type Observer struct {
	DB       *store.DB
	Queue    string
	Settings store.TxSettings
	Census   Census
	Own      bool
	Mapping  mapping.Mapping // Unless own.

	// NothingHidden spares the counts, when the catalog has just shown that no policy can hide a row.
	NothingHidden bool

	CanaryName       string
	Columns, Written []string

	HeadSQL       string // Yields the id, kind, turn and due time of up to @head jobs.
	RunningSQL    string
	HasExpiredSQL string // Whether a lease has expired.
	HasDueSQL     string // Whether a job waits to be promoted.
	NextDueSQL    string // If set, the seconds until another will, or NULL if that is not within @soon.
}

// TableName returns the job table's name.
func (o Observer) TableName() string { return o.Census.Table.String() }

// Observe takes one snapshot with plain reads, which use no transaction id.
func (o Observer) Observe(ctx context.Context) (health.Snapshot, error) {
	var found reading
	var head []headRow
	args := o.args()
	err := o.DB.Batch(ctx, o.Settings, func(b *pgx.Batch) {
		b.Queue(o.snapshotSQL(), args).QueryRow(found.scan)
		store.QueueRows(b, &head, o.HeadSQL, args, pgx.RowToStructByPos)
	})
	return o.snapshot(found, head), err
}

// ObserveEach is [Observer.Observe] for several queues that differ only in their names.
func (o Observer) ObserveEach(ctx context.Context, names []string) (map[string]health.Snapshot, error) {
	readings, heads, args := map[string][]reading{}, map[string][]headRow{}, o.args()
	args["queues"] = names
	err := o.DB.Batch(ctx, o.Settings, func(b *pgx.Batch) {
		store.QueueRowsOfEach(b, readings, o.snapshotSQL(), args, func(row pgx.CollectableRow) (found reading, err error) {
			err = found.scan(row)
			return found, err
		})
		store.QueueRowsOfEach(b, heads, o.HeadSQL, args, pgx.RowToStructByPos)
	})
	if err != nil {
		return nil, err
	}
	snapshots := map[string]health.Snapshot{}
	for name, found := range readings {
		snapshots[name] = o.snapshot(found[0], heads[name])
	}
	return snapshots, nil
}

func (o Observer) args() store.Args {
	return store.Args{
		"queue": o.Queue, "table": o.Census.Table.SQL(), "written": o.Written,
		"limit": queue.CountLimit, "head": health.HeadLength, "soon": health.DueSoon,
	}
}

// A reading is the row of snapshotSQL.
type reading struct {
	health.Snapshot
	counted pgtype.Int4
	nextDue pgtype.Float8
}

func (r *reading) scan(row pgx.Row) error {
	return row.Scan(&r.Role, &r.Identity.Database, &r.Identity.TableOID, &r.ReadOnly, &r.Writable,
		&r.Guarded, &r.Rules, &r.Shape, &r.Seen, &r.SeesAny, &r.counted, &r.Census.Canary, &r.Census.AnyRow,
		&r.Canary.Seen, &r.Canary.TableUnseen, &r.Counts.Running, &r.HasExpiredLeases, &r.HasDueScheduled, &r.nextDue)
}

func (o Observer) snapshot(found reading, head []headRow) health.Snapshot {
	snapshot, counted, nextDue := found.Snapshot, found.counted, found.nextDue
	snapshot.Table, snapshot.Identity.Table, snapshot.Canary.Name = o.TableName(), o.TableName(), o.CanaryName
	if o.Mapping.CanaryTable.Name != "" {
		snapshot.Canary.TableName = o.Mapping.CanaryTable.String()
	}
	snapshot.Census.Taken, snapshot.Census.Jobs = counted.Valid, int(counted.Int32)
	if nextDue.Valid {
		snapshot.NextDue = max(time.Duration(nextDue.Float64*float64(time.Second)), time.Nanosecond)
	}
	snapshot.Head, snapshot.OldestDue = waiting(head)

	snapshot.Counts.Due = len(head)
	if len(head) >= health.HeadLength {
		due := snapshot.Seen
		if o.Own {
			due -= snapshot.Counts.Running
		}
		snapshot.Counts.Due = min(max(due, len(head)), queue.CountLimit)
	}
	snapshot.Counts.Hidden = min(max(snapshot.Census.Jobs-snapshot.Seen, 0), queue.CountLimit)
	return snapshot
}

func (o Observer) snapshotSQL() string {
	table, predicates := o.Census.Table.SQL(), o.Census.Predicates("@queue")
	// Rows that wait out a backoff or are dead may still look due. They must not
	// fill the count, or a hidden job behind them would never be found.
	upTo := "@limit::integer + (" + CountSQL("canaryq.leases", []string{"queue = @queue"}, strconv.Itoa(censusCeiling-queue.CountLimit)) + ")::integer"
	if o.NothingHidden {
		upTo = "0"
	}
	canaryTableUnseen := "false"
	if o.Mapping.CanaryTable.Name != "" {
		canaryTableUnseen = "NOT EXISTS (SELECT FROM " + o.Mapping.CanaryTable.SQL() + ")"
	}
	columns := make([]string, len(o.Columns))
	for i, column := range o.Columns {
		columns[i] = mapping.Quote(column)
	}
	return `WITH cq_facts AS MATERIALIZED (` + tableFactsSQL + `),
		cq_up_to AS MATERIALIZED (SELECT ` + upTo + ` AS cq_limit),
		cq_any AS MATERIALIZED (
			SELECT NOT cq_guarded OR ` + predicates.anySQL(table) + ` AS cq_sees_any FROM cq_facts),
		cq_columns AS (SELECT ` + strings.Join(columns, ", ") + ` FROM ` + table + `)
		SELECT cq_facts.*, ` + CountSQL(table, predicates.Counted, "(SELECT cq_limit FROM cq_up_to)") + `, cq_sees_any,
			cq_census.jobs, coalesce(cq_census.canary, false), coalesce(cq_census.matches > 0, false),
			EXISTS (SELECT FROM ` + table + ` WHERE ` + o.Census.Canary + `), ` + canaryTableUnseen + `,
			` + o.RunningSQL + `, ` + o.HasExpiredSQL + `, ` + o.HasDueSQL + `, ` + cmp.Or(o.NextDueSQL, "NULL::float8") + `
		FROM cq_facts, cq_up_to, cq_any, ` + o.Census.callSQL("cq_limit", "NULL", "NOT cq_sees_any") + ` cq_census`
}

const identitySQL = `(SELECT system_identifier FROM pg_control_system()) || '/' ||
		(SELECT oid FROM pg_database WHERE datname = current_database()),
	CASE relkind WHEN 'v' THEN 0 ELSE c.oid END::bigint`

// Identify says which table of which database it is. It reads only the catalog, so no policy or lock can slow it.
func (o Observer) Identify(ctx context.Context) (queue.Identity, error) {
	found := queue.Identity{Table: o.TableName()}
	err := o.DB.ScanRow(ctx, o.Settings, `SELECT `+identitySQL+` FROM pg_class c WHERE c.oid = @table::text::regclass`,
		store.Args{"table": o.Census.Table.SQL()}, &found.Database, &found.TableOID)
	return found, err
}

const tableFactsSQL = `SELECT current_user::text, ` + identitySQL + `,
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

func waiting(head []headRow) (jobs []health.Waiting, oldest time.Time) {
	for _, row := range head {
		jobs = append(jobs, health.Waiting{ID: row.ID, Kind: row.Kind, Turn: row.Turn})
		if since := row.Since.Time; !since.IsZero() && (oldest.IsZero() || since.Before(oldest)) {
			oldest = since.UTC()
		}
	}
	return jobs, oldest
}

// Audit reads from the catalog what the role may see and change.
func (o Observer) Audit(ctx context.Context, role string) (doctor.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, store.ReplyTimeout)
	defer cancel()
	target := o.AuditTarget()
	target.Role = role
	return catalog.Audit(ctx, o.DB, target)
}

func (o Observer) AuditTarget() doctor.Target {
	if o.Own {
		return doctor.Target{Table: o.Census.Table, Deletes: true}
	}
	return doctor.Target{Table: o.Mapping.Table, Scope: o.Mapping.Where, Watched: o.Mapping.Watch, Needs: o.Mapping.Watching.Needs, Columns: o.Written,
		Deletes: o.Mapping.DeleteWhenDone}
}

// AnyHidden tells rows that were hidden from rows that were deleted.
func (o Observer) AnyHidden(ctx context.Context, ids []string) (bool, error) {
	var matches pgtype.Int4
	err := o.DB.ScanRow(ctx, o.Settings, `SELECT matches FROM `+o.Census.callSQL("0", "@ids::text[]", "false"),
		store.Args{"queue": o.Queue, "ids": ids}, &matches)
	if err != nil || matches.Valid {
		return matches.Int32 > 0, err
	}
	// With no census, only total blindness can be told from a deletion.
	snapshot, err := o.Observe(ctx)
	if err != nil || snapshot.SeesAny {
		return false, err
	}
	report, err := o.Audit(ctx, snapshot.Role)
	return report.Read != doctor.Full, err
}
