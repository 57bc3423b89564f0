// Package adopted works or watches a table that canaryq does not own.
package adopted

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/observe"
)

// Table works a table by its mapping, with leases in canaryq.leases.
// The table is never given an alias, as the scope may refer to it by name, and
// every name of ours starts with cq_ so as to hide none of its columns.
type Table struct {
	db       *store.DB
	queue    string
	revision int64
	m        mapping.Mapping

	parkedAreDue atomic.Bool
}

// New returns the table of a queue, under one revision of its mapping.
func New(db *store.DB, queue string, revision int64, m mapping.Mapping) *Table {
	return &Table{db: db, queue: queue, revision: revision, m: m}
}

// Mapping returns how the table is used.
func (t *Table) Mapping() mapping.Mapping { return t.m }

func (t *Table) settings() store.TxSettings { return store.TxSettings{Zone: t.m.TimeZone()} }

// column qualifies a column, for use beside canaryq.leases.
func (t *Table) column(name string) string { return t.m.Table.SQL() + "." + mapping.Quote(name) }

// columnOr reads a column that the mapping may lack.
func (t *Table) columnOr(name, sqlType, absent string) string {
	if name == "" {
		return absent
	}
	return "coalesce(" + t.column(name) + "::" + sqlType + ", " + absent + ")"
}

// asID casts an id's text form. The collation of canaryq.leases would rule out the table's index.
func (t *Table) asID(text string) string {
	return "(" + text + ` COLLATE "default")::` + t.m.IDType
}

// is matches the row whose id has this text form.
func (t *Table) is(id string) string { return t.column(t.m.ID) + " = " + t.asID(id) }

func (t *Table) kindSQL() string { return t.columnOr(t.m.Kind, "text", "@queue::text") }

// leaseSQL reads an expression from the current row's lease. As a subquery it
// is one index probe for each row, whatever the statistics say.
func (t *Table) leaseSQL(expression string) string {
	return `(SELECT ` + expression + ` FROM canaryq.leases cq_l
		WHERE cq_l.queue = @queue AND cq_l.job_id = ` + t.column(t.m.ID) + `::text COLLATE "C")`
}

const leaseIsFreeSQL = `cq_l.token IS NULL AND cq_l.not_before <= now()`

const parkedSQL = `FROM canaryq.leases cq_l WHERE cq_l.queue = @queue AND cq_l.parked AND ` + leaseIsFreeSQL

// claimable returns predicates that together pick what a claim may take.
func (t *Table) claimable() []string {
	branches := t.m.DueBranches()
	if t.m.Watch {
		return branches
	}
	for i := range branches {
		branches[i] += " AND " + t.leaseSQL(leaseIsFreeSQL) + " IS NOT FALSE"
	}
	if t.parkedAreDue.Load() {
		branches = append(branches, t.column(t.m.ID)+` = ANY (ARRAY(SELECT `+t.asID("cq_l.job_id")+` `+parkedSQL+`))
			AND coalesce(`+t.m.RunningSQL()+`, false)`)
	}
	return branches
}

// nextSQL selects from the first claimable rows, up to limit.
func (t *Table) nextSQL(columns, filter, limit, locking string) string {
	branches := t.claimable()
	for i, branch := range branches {
		branches[i] = `SELECT * FROM (SELECT ` + columns + ` FROM ` + t.m.Table.SQL() + ` WHERE ` + branch + ` AND ` + filter + `
			ORDER BY ` + t.m.OrderSQL() + ` LIMIT ` + limit + ` ` + locking + `) cq_branch`
	}
	return strings.Join(branches, " UNION ALL ") + " LIMIT " + limit
}

func (t *Table) Claim(ctx context.Context, request store.ClaimRequest) ([]store.Claimed, error) {
	if t.m.Watch {
		return nil, nil
	}
	token := store.NewToken()
	var undone []store.Lease
	rows, err := store.Collect(ctx, t.db, t.settings(), t.claimSQL(request.Kinds), pgx.NamedArgs{
		"queue": t.queue, "revision": t.revision, "limit": request.Limit, "token": token, "length": request.Lease,
		"kinds": request.Kinds.Kinds, "only": request.Kinds.Only, "worker": request.Worker,
	}, func(row pgx.CollectableRow) (*store.Claimed, error) {
		c := &store.Claimed{Token: token}
		var took bool
		err := row.Scan(&c.Job.ID, &c.Job.Kind, (*[]byte)(&c.Job.Payload), &c.Job.Attempt, &c.Job.MaxAttempts, &c.Job.Revivals, &took)
		if err != nil || !took {
			undone = append(undone, c.Lease())
			return nil, err
		}
		c.Job.Queue = t.queue
		if t.m.PayloadFormat == mapping.PayloadText && !json.Valid(c.Job.Payload) {
			c.Job.Payload, err = json.Marshal(string(c.Job.Payload))
		}
		return c, err
	})
	if err != nil {
		return nil, err
	}
	if len(undone) > 0 {
		_ = t.Forget(ctx, undone) // Failing that, these leases expire.
	}
	claimed := make([]store.Claimed, 0, len(rows))
	for _, row := range rows {
		if row != nil {
			claimed = append(claimed, *row)
		}
	}
	return claimed, nil
}

func (t *Table) claimSQL(kinds store.KindFilter) string {
	m, table := t.m, t.m.Table.SQL()
	current := `EXISTS (SELECT FROM canaryq.mappings cq_m WHERE cq_m.queue = @queue AND cq_m.revision = @revision)`
	picked := t.nextSQL(t.column(m.ID)+"::text AS cq_id, "+t.columnOr(m.Attempts, "integer", "0")+" AS cq_attempts",
		kinds.SQL(t.kindSQL())+" AND "+store.MayClaimSQL+" AND "+current, "@limit", "FOR NO KEY UPDATE SKIP LOCKED")

	attempts := "cq_l.attempts + 1"
	if m.Attempts != "" {
		attempts = "excluded.attempts" // The table's own count rules.
	}
	// Rechecked, so that a finished row that shares the id is left alone.
	where := t.is("cq_id") + " AND coalesce(" + m.Status.ReadySQL() + " OR " + m.Status.ClaimedSQL() + ", false)"
	job := "cq_id, " + t.kindSQL() + " AS cq_kind, " + t.payloadSQL() + " AS cq_payload, cq_attempt, " +
		t.columnOr(m.MaxAttempts, "integer", "0") + " AS cq_most, cq_revivals, coalesce(" + m.Status.ClaimedSQL() + ", false) AS cq_took"
	marked := "SELECT " + job + " FROM cq_leased, " + table + " WHERE " + where
	if set := t.claimAssignments(); len(set) > 0 {
		marked = "UPDATE " + table + " SET " + set.sql() + " FROM cq_leased WHERE " + where + " RETURNING " + job
	}
	return `WITH cq_picked AS MATERIALIZED (` + picked + `),
		cq_leased (cq_id, cq_attempt, cq_revivals) AS (
			INSERT INTO canaryq.leases AS cq_l (queue, job_id, token, lease_until, attempts)
			SELECT @queue, cq_id, @token, now() + @length::interval, cq_attempts + 1 FROM cq_picked
			ON CONFLICT (queue, job_id) DO UPDATE SET token = excluded.token, lease_until = excluded.lease_until,
				attempts = ` + attempts + `, parked = false, dead_at = NULL, revivals = cq_l.revivals + (cq_l.dead_at IS NOT NULL)::integer
			WHERE ` + leaseIsFreeSQL + ` RETURNING job_id, attempts, revivals),
		cq_marked AS MATERIALIZED (` + marked + `)
		SELECT * FROM cq_marked UNION ALL
		SELECT cq_id, '', '', 0, 0, 0, false FROM cq_leased WHERE cq_id NOT IN (SELECT cq_id FROM cq_marked)`
}

func (t *Table) payloadSQL() string {
	payload := t.column(t.m.Payload)
	switch t.m.PayloadFormat {
	case mapping.PayloadJSON, mapping.PayloadText:
		return "coalesce(" + payload + "::text, 'null')"
	case mapping.PayloadBytes:
		return `coalesce('"' || replace(encode(` + payload + `, 'base64'), chr(10), '') || '"', 'null')`
	case mapping.PayloadRow:
	}
	return "to_jsonb(" + t.m.Table.SQL() + ".*)::text"
}

const expiredLeaseSQL = `FROM canaryq.leases cq_l WHERE cq_l.queue = @queue AND cq_l.token IS NOT NULL AND cq_l.lease_until < now()`

func (t *Table) Promote(ctx context.Context) error {
	var parked []bool
	args := pgx.NamedArgs{"queue": t.queue, "limit": store.UpkeepBatch}
	err := t.db.Batch(ctx, t.settings(), func(b *pgx.Batch) {
		// A parked row that the application has taken back is no longer ours to run.
		b.Queue(`UPDATE canaryq.leases cq_l SET parked = false WHERE cq_l.queue = @queue AND cq_l.parked
			AND (SELECT bool_or(`+t.m.RunningSQL()+`) FROM `+t.m.Table.SQL()+` WHERE `+t.is("cq_l.job_id")+`) IS NOT TRUE`, args)
		store.QueueRows(b, &parked, `SELECT EXISTS (SELECT `+parkedSQL+`)`, args, pgx.RowTo[bool])
	})
	if err != nil {
		return err
	}
	t.parkedAreDue.Store(parked[0])
	return nil
}

func (t *Table) Expired(ctx context.Context) ([]store.Expired, error) {
	args := pgx.NamedArgs{"queue": t.queue, "limit": store.UpkeepBatch}
	return store.Collect(ctx, t.db, t.settings(), `SELECT cq_l.job_id, cq_l.token, cq_l.attempts, coalesce((SELECT `+t.columnOr(t.m.MaxAttempts, "integer", "0")+`
			FROM `+t.m.Table.SQL()+` WHERE `+t.is("cq_l.job_id")+` LIMIT 1), 0) `+expiredLeaseSQL+` LIMIT @limit`, args, pgx.RowToStructByPos[store.Expired])
}

func (t *Table) Census() observe.Census {
	canary := "false"
	if t.m.CanaryID != "" {
		canary = t.is(mapping.Literal(t.m.CanaryID))
	}
	return observe.Census{
		Function: "canaryq.census_" + strconv.FormatInt(t.revision, 10),
		Table:    t.m.Table, ID: mapping.Quote(t.m.ID), IDType: t.m.IDType, Canary: canary,
		Predicates: func(string) observe.Predicates {
			return observe.Predicates{Scope: t.m.ScopeSQL(), Counted: t.m.DueBranches()}
		},
	}
}

func (t *Table) Observer() store.Observer {
	if t.m.Watch {
		return t.watcher()
	}
	return t.observer()
}

func (t *Table) observer() observe.Observer {
	m := t.m
	dueSince := t.columnOr(cmp.Or(m.RunAt, m.CreatedAt), "timestamptz", "NULL::timestamptz")
	turn := "concat(" + dueSince + ", " + t.leaseSQL("concat(cq_l.not_before, cq_l.attempts)") + ")"
	observer := observe.Observer{
		DB: t.db, Queue: t.queue, Settings: t.settings(), Census: t.Census(), Mapping: m,
		Columns: m.Columns(), Written: m.WrittenColumns(),
		HeadSQL: t.nextSQL(t.column(m.ID)+"::text AS cq_id, "+t.kindSQL()+" AS cq_kind, "+turn+" AS cq_turn, "+dueSince+" AS cq_since",
			"true", "@head", ""),
		RunningSQL:    observe.CountSQL("canaryq.leases", []string{"queue = @queue AND token IS NOT NULL"}, "@limit"),
		HasExpiredSQL: `EXISTS (SELECT ` + expiredLeaseSQL + `)`,
		HasDueSQL:     `EXISTS (SELECT ` + parkedSQL + `)`,
	}
	if m.CanaryID != "" {
		observer.CanaryName = "the canary row " + m.CanaryID + " of " + m.Table.String()
	}
	return observer
}
