package adopted

import (
	"context"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/queue"
)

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

func (t *Table) Finish(ctx context.Context, outcomes []store.Outcome) []store.WriteResult {
	results := t.writeAroundStalls(ctx, outcomes)
	t.losses.judge(outcomes, results)
	t.noteRefusedOutcomes(ctx, outcomes, results)
	return results
}

func (w *writer) Write(ctx context.Context, outcomes []store.Outcome, skipLocked bool) ([]int, error) {
	args, ending := store.OutcomeArgs(w.queue, outcomes), outcomes[0].Ending
	write := func(sql string) (written []int, err error) {
		err = w.underLayout(ctx, func(l *layout) (bool, error) {
			args["layout"] = l.signature
			err := w.change(ctx, outcomes, func(b *pgx.Batch) {
				store.QueueRows(b, &written, sql, args, pgx.RowTo[int])
			})
			if err != nil {
				written = nil // Rows that arrived before the commit failed do not count.
			}
			return len(written) == 0, err
		})
		return written, err
	}
	if ending == store.Done && !skipLocked {
		if written, err := write(w.doneSQL()); err == nil || store.Classify(err).Cause != queue.WritesLost {
			return written, err
		}
	}
	written, err := write(w.writeSQL(ending, skipLocked, false))
	// A unique index over waiting rows refuses a retry while a twin waits.
	if store.StateOf(err) == store.UniqueViolation && len(outcomes) == 1 && w.m.Status.Running != "" {
		return write(w.writeSQL(ending, skipLocked, true))
	}
	return written, err
}

// Each statement locks the rows and then their leases. A claim does too, and the
// other order would deadlock with one whose snapshot is older than the lease.

// writeSQL takes its locks before it changes anything.
func (t *Table) writeSQL(ending store.Ending, skipLocked, park bool) string {
	attempt, lock := "attempts + "+store.ChargeSQL, "FOR NO KEY UPDATE"
	if ending == store.Done {
		attempt = "attempts"
		if t.m.DeleteWhenDone {
			lock = "FOR UPDATE"
		}
	}
	if skipLocked {
		lock += " SKIP LOCKED"
	}
	return `WITH cq_locked AS MATERIALIZED (
			SELECT cq_ordered.* FROM ` + t.orderedOutcomesSQL() + `,
				LATERAL (SELECT FROM ` + t.m.Table.SQL() + ` WHERE ` + t.claimedRowSQL() + ` LIMIT 1 ` + lock + `) cq_row
			WHERE ` + t.layoutHoldsSQL() + `),
		cq_held AS MATERIALIZED (
			SELECT * FROM cq_locked, LATERAL (
				SELECT ` + attempt + ` AS cq_attempt, errors AS cq_errors FROM canaryq.leases WHERE ` + leaseIsHeldSQL + ` AND ` + store.MayEndSQL + ` FOR UPDATE) cq_lease),
		cq_written AS MATERIALIZED (` + t.endRowSQL(ending, park) + `),
		cq_freed AS (` + t.endLeaseSQL(ending, park) + `)
		SELECT cq_took FROM cq_written`
}

// doneSQL records successes with no locks but those of its changes, which spares it half of its
// work. It raises an error, and so changes nothing, if a lease has changed since it was read.
func (t *Table) doneSQL() string {
	return `WITH cq_held AS MATERIALIZED (
			SELECT * FROM ` + t.orderedOutcomesSQL() + `, LATERAL (SELECT ctid AS cq_place FROM canaryq.leases WHERE ` + leaseIsHeldSQL + ` LIMIT 1) cq_lease
			WHERE ` + t.layoutHoldsSQL() + `),
		cq_written AS MATERIALIZED (` + t.endRowSQL(store.Done, false) + `),
		cq_freed AS (DELETE FROM canaryq.leases WHERE ctid = ANY (ARRAY(SELECT cq_place FROM cq_written))
			AND coalesce((job_id, token) IN (SELECT cq_id, cq_token FROM cq_written), false) RETURNING true)
		SELECT CASE WHEN (SELECT count(*) FROM cq_freed) = (SELECT count(*) FROM cq_written) THEN cq_took ELSE canaryq.write_was_undone() END FROM cq_written`
}

// orderedOutcomesSQL has every worker take its locks in one order.
func (t *Table) orderedOutcomesSQL() string {
	return `(SELECT *, ` + t.keySQL("cq_id") + ` FROM ` + store.OutcomesSQL + ` ORDER BY cq_id COLLATE "C" OFFSET 0) cq_ordered`
}

// claimedRowSQL matches an outcome to its row. The coalesce keeps the planner on the id's index.
func (t *Table) claimedRowSQL() string {
	return t.hasKey() + " AND coalesce(" + t.m.Status.ClaimedSQL() + ", false)"
}

// endRowSQL writes the ending to the rows of the outcomes in cq_held, and yields those outcomes.
func (t *Table) endRowSQL(ending store.Ending, park bool) string {
	status, table := t.m.Status, t.m.Table.SQL()
	set, waits := t.endAssignments(ending, park)
	deletes := ending == store.Done && t.m.DeleteWhenDone
	took, digest := "NOT coalesce("+status.ReadySQL()+" OR "+status.ClaimedSQL()+", false)", "NULL::text"
	switch {
	case deletes || waits && (park || status.Running == ""):
		took = "true"
	case waits:
		took = "NOT coalesce(" + status.ClaimedSQL() + ", false)"
	}
	if ending == store.Dead && waits {
		digest = t.digestSQL()
	}
	where := ` WHERE ` + t.claimedRowSQL()
	result := `cq_held.*, CASE WHEN ` + took + ` THEN cq_position ELSE canaryq.write_was_undone() END AS cq_took, ` + digest + ` AS cq_digest`
	switch {
	case deletes:
		return `DELETE FROM ` + table + ` USING cq_held` + where + ` RETURNING ` + result
	case len(set) == 0: // Only the lease has anything to record.
		return `SELECT ` + result + ` FROM cq_held, ` + table + where
	default:
		return `UPDATE ` + table + ` SET ` + set.sql() + ` FROM cq_held` + where + ` RETURNING ` + result
	}
}
