// Package observe reads the evidence of a queue's health from any kind of job table.
package observe

import (
	"context"
	"embed"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/catalog"
	"github.com/canaryq/canaryq/internal/store/limits"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/queue"
)

// SQL has the templates for any table, and AdoptedSQL those that need a mapping.
var (
	//go:embed snapshot.sql account.sql
	SQL embed.FS
	//go:embed watch.sql odd_rows.sql fates.sql
	AdoptedSQL embed.FS
)

// An Observer reads one queue's job table with the worker's rights, and changes nothing.
// Its scans go on from one call to the next, so it is for one goroutine at a time.
type Observer struct {
	SQL     store.Statements
	Table   mapping.Relation
	Own     bool
	Mapping mapping.Mapping // Unless own.

	CanaryName string
	Written    []string // The columns that a worker updates.
	// Refresh, if set, returns the statements that suit the table as it now is, and the rows that its claims pass over.
	Refresh func(context.Context) (store.Statements, health.Refused, error)

	oddFrom string // The id after which the scan for odd rows goes on.
	search  pageSearch
	huge    map[string]hugeBacklog // By the SQL that counts it.
}

// TableName returns the job table's name.
func (o *Observer) TableName() string { return o.Table.String() }

// Identify says which table of which database it is. It reads only the catalog, so no policy or lock can slow it.
func (o *Observer) Identify(ctx context.Context) (queue.Identity, error) {
	found := queue.Identity{Table: o.TableName()}
	err := o.SQL.Bind("identify", nil, nil).ScanRow(ctx, &found.Database, &found.TableOID)
	return found, err
}

// statements returns the snapshot, and what yields the id, kind, turn and due time of the first jobs in line.
// nothingHidden spares the counts, when the catalog has just shown that no policy can hide a row.
func (o *Observer) statements(nothingHidden bool) (snapshot, head store.Statement) {
	args := store.Args{
		"written": o.Written, "head": health.HeadLength, "soon": health.DueSoon,
		"limit": queue.CountLimit, "spare": censusCeiling - queue.CountLimit,
	}
	variant := struct {
		NothingHidden, Watch bool
		CanaryTable          string
	}{NothingHidden: nothingHidden, Watch: o.Mapping.Watch}
	if o.Mapping.CanaryTable.Name != "" {
		variant.CanaryTable = o.Mapping.CanaryTable.SQL()
	}
	return o.SQL.Bind("snapshot", variant, args), o.SQL.Bind("head", nil, args)
}

// Observe takes one snapshot with plain reads, which use no transaction id.
func (o *Observer) Observe(ctx context.Context) (snapshot health.Snapshot, err error) {
	if o.Mapping.Watch {
		return o.watch(ctx)
	}
	var refused health.Refused
	if o.Refresh != nil {
		if o.SQL, refused, err = o.Refresh(ctx); err != nil {
			return snapshot, err
		}
	}
	snapshot, err = o.read(ctx, false)
	snapshot.Refused = refused
	for _, id := range refused.IDs { // A row that is set aside is still due.
		if !slices.ContainsFunc(snapshot.Head, func(job health.Waiting) bool { return job.ID == id }) {
			snapshot.Counts.Due++
		}
	}
	if err == nil && len(snapshot.Head) > 0 {
		err = o.applyLimits(ctx, &snapshot)
	}
	return snapshot, err
}

// applyLimits leaves the jobs that a limit holds out of the snapshot's head. They still count as due.
func (o *Observer) applyLimits(ctx context.Context, snapshot *health.Snapshot) error {
	found, err := limits.Read(ctx, o.SQL)
	if err != nil || len(found) == 0 {
		return err
	}
	snapshot.Limited = true
	args := store.Args{"limit": health.HeadLength, "served": "{}", "per_turn": 1}
	head := o.SQL.Bind("head within limits", limits.Choice{Limits: found}, args)
	snapshot.Head, err = store.Rows(ctx, head, pgx.RowToStructByPos[health.Waiting])
	return err
}

func (o *Observer) read(ctx context.Context, nothingHidden bool) (health.Snapshot, error) {
	var found []reading
	var first []headRow
	snapshot, head := o.statements(nothingHidden)
	err := o.SQL.Batch(ctx, func(b *pgx.Batch) {
		store.QueueRows(b, &found, snapshot.SQL, snapshot.Args, scanReading)
		if !o.Mapping.Watch { // A watcher reads each lane's.
			store.QueueRows(b, &first, head.SQL, head.Args, pgx.RowToStructByPos)
		}
	})
	if err != nil {
		return health.Snapshot{}, err
	}
	return o.snapshot(found[0], first), nil
}

// ObserveEach is [Observer.Observe] for several queues that differ only in their names.
// Each head has the jobs that a limit holds too.
func (o *Observer) ObserveEach(ctx context.Context, names []string) (map[string]health.Snapshot, error) {
	snapshot, head := o.statements(false)
	readings, err := store.RowsOfEach(ctx, snapshot, names, scanReading)
	if err != nil {
		return nil, err
	}
	heads, err := store.RowsOfEach(ctx, head, names, pgx.RowToStructByPos[headRow])
	if err != nil {
		return nil, err
	}
	snapshots := map[string]health.Snapshot{}
	for name, found := range readings {
		snapshots[name] = o.snapshot(found[0], heads[name])
	}
	return snapshots, nil
}

// A reading is the row of the statement "snapshot".
type reading struct {
	health.Snapshot
	counted pgtype.Int4
	nextDue *time.Duration
}

func scanReading(row pgx.CollectableRow) (r reading, err error) {
	err = row.Scan(&r.Role, &r.Identity.Database, &r.Identity.TableOID, &r.ReadOnly, &r.Writable,
		&r.Guarded, &r.Rules, &r.Shape, &r.Seen, &r.SeesAny, &r.counted, &r.Census.Canary, &r.Census.AnyRow,
		&r.Canary.Seen, &r.Canary.TableUnseen, &r.Counts.Running, &r.HasExpiredLeases, &r.HasDueScheduled, &r.nextDue)
	return r, err
}

func (o *Observer) snapshot(found reading, head []headRow) health.Snapshot {
	snapshot := found.Snapshot
	snapshot.Table, snapshot.Identity.Table, snapshot.Canary.Name = o.TableName(), o.TableName(), o.CanaryName
	if o.Mapping.CanaryTable.Name != "" {
		snapshot.Canary.TableName = o.Mapping.CanaryTable.String()
	}
	snapshot.Census.Taken, snapshot.Census.Jobs = found.counted.Valid, int(found.counted.Int32)
	if found.nextDue != nil {
		snapshot.NextDue = max(*found.nextDue, time.Nanosecond)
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

type headRow struct {
	health.Waiting
	Since pgtype.Timestamptz
}

func waiting(head []headRow) (jobs []health.Waiting, oldest time.Time) {
	for _, row := range head {
		jobs = append(jobs, row.Waiting)
		oldest = health.Earlier(oldest, row.Since.Time)
	}
	return jobs, oldest
}

// Audit reads from the catalog what the role may see and change.
func (o *Observer) Audit(ctx context.Context, role string) (doctor.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, store.ReplyTimeout)
	defer cancel()
	target := doctor.Target{Table: o.Table, Deletes: true}
	if !o.Own {
		target = doctor.TargetOf(o.Mapping)
	}
	target.Role = role
	return catalog.Audit(ctx, o.SQL.DB, target)
}

// AnyHidden tells rows that were hidden from rows that were deleted.
func (o *Observer) AnyHidden(ctx context.Context, ids []string) (bool, error) {
	var matches pgtype.Int4
	err := o.SQL.Bind("count hidden", nil, store.Args{"ids": ids}).ScanRow(ctx, &matches)
	if err != nil || matches.Valid {
		return matches.Int32 > 0, err
	}
	// With no census, only total blindness can be told from a deletion.
	snapshot, err := o.read(ctx, false)
	if err != nil || snapshot.SeesAny {
		return false, err
	}
	report, err := o.Audit(ctx, snapshot.Role)
	return report.Read != doctor.Full, err
}
