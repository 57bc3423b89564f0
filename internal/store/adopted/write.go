package adopted

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

// assignments is the SET list of an UPDATE.
type assignments []string

// add does nothing for a column that the mapping lacks or that is already set.
func (a *assignments) add(column, value string) {
	target := mapping.Quote(column) + " = "
	for _, assignment := range *a {
		if strings.HasPrefix(assignment, target) {
			return
		}
	}
	if column != "" {
		*a = append(*a, target+value)
	}
}

func (a *assignments) sql() string { return strings.Join(*a, ", ") }

func (t *Table) claimAssignments() assignments {
	var set assignments
	if t.m.Status.Running != "" {
		set.add(t.m.Status.Column, mapping.Literal(t.m.Status.Running))
	}
	if !t.m.CountsFailures {
		set.add(t.m.Attempts, "cq_attempt")
	}
	set.add(t.m.StartedAt, "now()")
	set.add(t.m.LockedAt, "now()")
	set.add(t.m.LockedBy, "@worker::text")
	if len(set) > 0 {
		set.add(t.m.UpdatedAt, "now()")
	}
	return set
}

// endAssignments returns what an ending writes, and whether the row then waits.
func (t *Table) endAssignments(ending store.Ending, park bool) (set assignments, waits bool) {
	m := t.m
	switch {
	case ending == store.Done:
		set.add(m.Status.Column, m.Status.DoneValue())
		set.add(m.Result, t.resultSQL())
		set.add(m.DoneAt, "now()")
		set.add(m.FinishedAt, "now()")
		if m.ErrorCleared != "" {
			set.add(m.Error, m.ErrorCleared.SQL())
		}
	case ending == store.Dead && m.Status.Failed != "":
		set.add(m.Status.Column, mapping.Literal(m.Status.Failed))
		set.add(m.FinishedAt, "now()")
	case park:
		set.add(m.Status.Column, mapping.Literal(m.Status.Running))
		waits = true
	default:
		set.add(m.Status.Column, m.Status.ReadyValue())
		waits = true
	}
	if ending == store.Dead {
		set.add(m.FailedAt, "now()")
	}
	if ending == store.Dead && waits { // Nothing else in the row would say that it has failed.
		set.add(m.AttemptsLeft, "0")
	}
	if (ending == store.Retry || ending == store.Released) && m.MovesRunAt() {
		set.add(m.RunAt, "CASE WHEN cq_delay < 0 THEN "+t.column(m.RunAt)+" ELSE "+m.RunAtUnit.ValueSQL(store.RetryAtSQL)+" END")
	}
	if ending == store.Dead || ending == store.Retry && !m.ErrorIsFinal {
		set.add(m.Error, t.errorSQL())
	}
	if ending == store.Retry || ending == store.Dead {
		left := t.column(m.AttemptsLeft)
		set.add(m.AttemptsLeft, left+" - ("+left+" > 0)::integer")
		set.add(m.Attempts, "cq_attempt")
	}
	if ending == store.Released {
		set.add(m.Attempts, "cq_attempt - 1")
	}
	set.add(m.LockedAt, "NULL")
	set.add(m.LockedBy, "NULL")
	set.add(m.UpdatedAt, "now()")
	return set, waits
}

func (t *Table) errorSQL() string {
	switch {
	case t.m.ErrorIsJSON:
		return "to_jsonb(cq_error)"
	case t.m.ErrorLength > 0:
		return "left(cq_error, " + strconv.Itoa(t.m.ErrorLength) + ")"
	default:
		return "cq_error"
	}
}

// endLeaseSQL frees the leases of the rows in cq_written.
func (t *Table) endLeaseSQL(ending store.Ending, park bool) string {
	if ending == store.Done {
		return `DELETE FROM canaryq.leases WHERE queue = @queue AND job_id = ANY (ARRAY(SELECT cq_id FROM cq_written))`
	}
	notBefore, attempts, deadAt, errors := store.RetryAtSQL, "cq_attempt", "NULL", store.AddErrorSQL("cq_errors", "cq_attempt")
	switch {
	case ending == store.Dead && t.m.Status.Failed != "": // If the application requeues it, it starts afresh.
		notBefore, attempts, deadAt = "now()", "0", "now()"
	case ending == store.Dead:
		notBefore, deadAt = "'infinity'", "now()"
	case t.m.MovesRunAt() && !park: // The table's own column holds it back, and may be moved.
		notBefore = "now()"
	}
	if ending == store.Released {
		attempts, errors = "cq_attempt - 1", "cq_errors"
	}
	// An upsert, because it always goes by the primary key.
	return `INSERT INTO canaryq.leases (queue, job_id, not_before, attempts, dead_at, errors, digest, setbacks)
		SELECT DISTINCT @queue, cq_id, ` + notBefore + `::timestamptz, ` + attempts + `, ` + deadAt + `::timestamptz, ` + errors + `, cq_digest, ` + store.SetbacksSQL + ` FROM cq_written
		ON CONFLICT (queue, job_id) DO UPDATE SET token = NULL, lease_until = NULL, parked = ` + strconv.FormatBool(park) + `,
			not_before = excluded.not_before, attempts = excluded.attempts, dead_at = excluded.dead_at, errors = excluded.errors, digest = excluded.digest,
			setbacks = excluded.setbacks, refused_at = NULL, refusal = NULL`
}

// digestSQL sums up what makes the current row the job that it is. Digests
// compare only within a mapping's revision, with which they start.
func (t *Table) digestSQL() string {
	parts := []string{t.payloadSQL()}
	if t.m.PayloadFormat == mapping.PayloadRow {
		parts[0] = t.rowDigestSQL()
	}
	for _, name := range []string{t.m.Kind, t.m.RunAt, t.m.CreatedAt} {
		if name != "" {
			parts = append(parts, t.column(name))
		}
	}
	return t.digestPrefixSQL() + ` || encode(sha256(convert_to(jsonb_build_array(` + strings.Join(parts, ", ") + `)::text, 'UTF8')), 'base64')`
}

// rowDigestSQL leaves out empty columns, so that adding one makes no new job.
func (t *Table) rowDigestSQL() string { return "jsonb_strip_nulls(" + t.payloadSQL() + "::jsonb)" }

// A whole row's digest changes with the table's columns, so those are part of its prefix.
func (t *Table) digestPrefixSQL() string {
	prefix := "'" + strconv.FormatInt(t.revision, 10) + ":'"
	if t.m.PayloadFormat != mapping.PayloadRow || t.m.Layout.Table == "" {
		return prefix
	}
	return "(" + prefix + " || md5(" + t.signatureSQL() + "))"
}

func (t *Table) Finish(ctx context.Context, outcomes []store.Outcome) []store.WriteResult {
	results := store.CheckedWrite(ctx, t, outcomes, make([]store.WriteResult, len(outcomes)))
	t.losses.judge(outcomes, results)
	t.noteRefusedOutcomes(ctx, outcomes, results)
	return results
}

func (t *Table) Write(ctx context.Context, outcomes []store.Outcome, skipLocked bool) ([]int, error) {
	args, ending := store.OutcomeArgs(t.queue, outcomes), outcomes[0].Ending
	write := func(park bool) (written []int, err error) {
		err = t.underLayout(ctx, func(l *layout) (bool, error) {
			args["layout"] = l.signature
			written, err = change(ctx, t, nil, t.writeSQL(ending, skipLocked, park), args, pgx.RowTo[int])
			return len(written) == 0, err
		})
		return written, err
	}
	written, err := write(false)
	// A unique index over waiting rows refuses a retry while a twin waits.
	if store.StateOf(err) == store.UniqueViolation && len(outcomes) == 1 && t.m.Status.Running != "" {
		return write(true)
	}
	return written, err
}

// writeSQL locks the rows and then their leases. A claim does too, and the
// other order would deadlock with one whose snapshot is older than the lease.
func (t *Table) writeSQL(ending store.Ending, skipLocked, park bool) string {
	status, table := t.m.Status, t.m.Table.SQL()
	set, waits := t.endAssignments(ending, park)
	took := "NOT coalesce(" + status.ReadySQL() + " OR " + status.ClaimedSQL() + ", false)"
	switch {
	case waits && (park || status.Running == ""):
		took = "true"
	case waits:
		took = "NOT coalesce(" + status.ClaimedSQL() + ", false)"
	}
	attempt, digest := "attempts", "NULL::text"
	if ending != store.Done {
		attempt += " + " + store.ChargeSQL
	}
	if ending == store.Dead && waits {
		digest = t.digestSQL()
	}
	// The coalesce keeps the planner on the id's index.
	where := t.hasKey() + " AND coalesce(" + status.ClaimedSQL() + ", false)"
	change, lock := `UPDATE `+table+` SET `+set.sql()+` FROM cq_held`, "FOR NO KEY UPDATE"
	switch {
	case ending == store.Done && t.m.DeleteWhenDone:
		change, lock, took = `DELETE FROM `+table+` USING cq_held`, "FOR UPDATE", "true"
	case len(set) == 0:
		change = ""
	}
	if skipLocked {
		lock += " SKIP LOCKED"
	}
	result := `cq_held.*, CASE WHEN ` + took + ` THEN cq_position ELSE canaryq.write_was_undone() END AS cq_took, ` + digest + ` AS cq_digest`
	written := change + ` WHERE ` + where + ` RETURNING ` + result
	if change == "" { // Only the lease has anything to record.
		written = `SELECT ` + result + ` FROM cq_held, ` + table + ` WHERE ` + where
	}
	return `WITH cq_locked AS MATERIALIZED (
			SELECT cq_ordered.* FROM (SELECT *, ` + t.keySQL("cq_id") + ` FROM ` + store.OutcomesSQL + ` ORDER BY cq_id COLLATE "C" OFFSET 0) cq_ordered,
				LATERAL (SELECT FROM ` + table + ` WHERE ` + where + ` LIMIT 1 ` + lock + `) cq_row
			WHERE ` + t.layoutHoldsSQL() + `),
		cq_held AS MATERIALIZED (
			SELECT * FROM cq_locked, LATERAL (
				SELECT ` + attempt + ` AS cq_attempt, errors AS cq_errors FROM canaryq.leases WHERE ` + leaseIsHeldSQL + ` FOR UPDATE) cq_lease),
		cq_written AS MATERIALIZED (` + written + `),
		cq_freed AS (` + t.endLeaseSQL(ending, park) + `)
		SELECT cq_took FROM cq_written`
}

const leaseIsHeldSQL = `queue = @queue AND job_id = cq_id AND coalesce(token = cq_token, false)`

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
