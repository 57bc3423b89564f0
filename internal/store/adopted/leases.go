package adopted

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
)

const leaseIsFreeSQL = `cq_l.token IS NULL AND cq_l.not_before <= now()`

const parkedSQL = `FROM canaryq.leases cq_l WHERE cq_l.queue = @queue AND cq_l.parked AND ` + leaseIsFreeSQL

const leaseIsHeldSQL = `queue = @queue AND job_id = cq_id AND coalesce(token = cq_token, false)`

const expiredLeaseSQL = `FROM canaryq.leases cq_l WHERE cq_l.queue = @queue AND cq_l.token IS NOT NULL AND cq_l.lease_until < now()`

// leaseSQL reads an expression from the current row's lease. As a subquery it
// is one index probe for each row, whatever the statistics say.
func (t *Table) leaseSQL(expression string) string {
	return `(SELECT ` + expression + ` FROM canaryq.leases cq_l
		WHERE cq_l.queue = @queue AND cq_l.job_id = ` + t.column(t.m.ID) + `::text COLLATE "C")`
}

// rowSQL reads an expression from the row of the lease cq_l.
func (t *Table) rowSQL(expression string) string {
	return `(SELECT ` + expression + ` FROM ` + t.m.Table.SQL() + ` WHERE ` + t.is("cq_l.job_id") + ` LIMIT 1)`
}

func (t *Table) Promote(ctx context.Context) error {
	var parked []bool
	args := store.Args{"queue": t.queue}
	err := t.db.Batch(ctx, t.settings(), func(b *pgx.Batch) {
		// A parked row that the application has taken back is no longer ours to run.
		b.Queue(`UPDATE canaryq.leases SET parked = false WHERE ctid = ANY (ARRAY(SELECT cq_l.ctid FROM canaryq.leases cq_l WHERE cq_l.queue = @queue AND cq_l.parked
			AND (SELECT bool_or(`+t.m.RunningSQL()+`) FROM `+t.m.Table.SQL()+` WHERE `+t.is("cq_l.job_id")+`) IS NOT TRUE FOR UPDATE SKIP LOCKED))`, args)
		store.QueueRows(b, &parked, `SELECT EXISTS (SELECT `+parkedSQL+`)`, args, pgx.RowTo[bool])
	})
	if err != nil {
		return err
	}
	t.parkedAreDue.Store(parked[0])
	return nil
}

func (t *Table) Expired(ctx context.Context) ([]store.Expired, error) {
	args := store.Args{"queue": t.queue, "limit": store.UpkeepBatch}
	return store.Collect(ctx, t.db, t.settings(), `SELECT cq_l.job_id, cq_l.token, cq_l.attempts, coalesce(`+t.rowSQL(t.maxAttemptsSQL("cq_l.attempts"))+`, 0),
		cq_l.setbacks, coalesce(`+t.rowSQL(t.kindSQL())+`, ''), coalesce(cq_l.started_at, now()) `+expiredLeaseSQL+` LIMIT @limit`, args, pgx.RowToStructByPos[store.Expired])
}

func (t *Table) Renew(ctx context.Context, leases []store.Lease, length time.Duration) ([]store.Renewal, error) {
	return store.ReadRenewals(ctx, t.db, t.settings(), t.Observer(), t.queue, leases, length, `
		UPDATE canaryq.leases SET lease_until = now() + @length::interval WHERE ctid = ANY (ARRAY(
			SELECT held.ctid FROM `+store.LeasesSQL+`, LATERAL (
				SELECT ctid FROM canaryq.leases WHERE `+leaseIsHeldSQL+` AND coalesce(lease_until < now() + @length::interval * 2 / 3, false)
				FOR UPDATE SKIP LOCKED) held))`, t.renewalsSQL())
}

func (t *Table) Statuses(ctx context.Context, leases []store.Lease) ([]store.Renewal, error) {
	return store.ReadRenewals(ctx, t.db, t.settings(), t.Observer(), t.queue, leases, 0, "", t.renewalsSQL())
}

func (t *Table) renewalsSQL() string {
	row := `(SELECT min(CASE WHEN ` + t.m.Status.ClaimedSQL() + ` THEN @held::integer ELSE @cancelled::integer END)
		FROM ` + t.m.Table.SQL() + ` WHERE ` + t.is("cq_id") + `)`
	return store.RenewalSQL(`CASE WHEN cq_until IS NULL THEN @lost::integer ELSE `+row+` END`, "cq_until") + ` FROM ` + store.LeasesSQL + `
		LEFT JOIN LATERAL (SELECT lease_until AS cq_until FROM canaryq.leases WHERE ` + leaseIsHeldSQL + ` LIMIT 1) cq_held ON true`
}

// Forget waits for no lease, and so deadlocks with nothing. One that it skips expires.
func (t *Table) Forget(ctx context.Context, leases []store.Lease) error {
	return t.db.Exec(ctx, t.settings(), `DELETE FROM canaryq.leases WHERE ctid = ANY (ARRAY(
		SELECT held.ctid FROM `+store.LeasesSQL+`, LATERAL (SELECT ctid FROM canaryq.leases WHERE `+leaseIsHeldSQL+` FOR UPDATE SKIP LOCKED) held))`,
		store.LeaseArgs(t.queue, leases))
}

func (t *Table) MarkAlone(ctx context.Context, lease store.Lease) (bool, error) {
	marked, err := store.Collect(ctx, t.db, t.settings(), `UPDATE canaryq.leases SET `+store.MarkAloneSQL+`
		WHERE queue = @queue AND job_id = @id AND coalesce(token = @token::bigint, false) AND `+store.MayClaimSQL+` RETURNING true`,
		store.Args{"queue": t.queue, "id": lease.ID, "token": lease.Token}, pgx.RowTo[bool])
	return len(marked) > 0, err
}

func (t *Table) Callbacks() store.Callbacks {
	return store.Callbacks{
		DB: t.db, Queue: t.queue, Table: "canaryq.leases", Token: "token", IsJobSQL: `queue = @queue AND job_id = cq_id`,
		LeasedSQL: `queue = @queue AND token IS NOT NULL`,
		KindSQL:   t.rowSQL(t.kindSQL()),
	}
}
