package adopted

import (
	"context"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/turns"
	"github.com/canaryq/canaryq/jobs"
)

const claimLock = "FOR NO KEY UPDATE SKIP LOCKED"

// claimable returns predicates that together pick what a claim may take.
func (t *Table) claimable(l *layout) []string {
	branches := t.m.DueBranches()
	for i := range branches {
		if !t.m.Watch {
			branches[i] += " AND " + t.leaseSQL(leaseIsFreeSQL) + " IS NOT FALSE AND " + l.newTimesDueSQL()
		}
	}
	if t.parkedAreDue.Load() {
		branches = append(branches, t.column(t.m.ID)+` = ANY (ARRAY(SELECT `+t.asID("cq_l.job_id")+` `+parkedSQL+`))
			AND coalesce(`+t.m.RunningSQL()+`, false)`)
	}
	return branches
}

// nextSQL selects from the first claimable rows, up to limit. Each of the columns has a name.
func (t *Table) nextSQL(l *layout, columns []string, filter, limit, locking string) string {
	return t.nextInSQL(t.claimable(l), "", columns, filter, limit, locking)
}

// nextInSQL is nextSQL for these branches, by an index that may have more keys in front, each followed by a comma.
func (t *Table) nextInSQL(branches []string, keys string, columns []string, filter, limit, locking string) string {
	selected, names := strings.Join(columns, ", "), make([]string, len(columns))
	for i, column := range columns {
		names[i] = column[strings.LastIndex(column, " ")+1:]
	}
	// Each branch is read in the order of its index, and only the few rows that they yield are sorted.
	merge := ""
	if t.m.ByArrival && t.m.Priority == "" {
		selected += ", " + t.m.ArrivalSQL() + " AS cq_arrival, " + t.column(t.m.ID) + " AS cq_tie"
		merge = " ORDER BY cq_arrival, cq_tie"
	}
	for i, branch := range branches {
		branches[i] = `SELECT * FROM (SELECT ` + selected + ` FROM ` + t.m.Table.SQL() + ` WHERE ` + branch + ` AND ` + filter + `
			ORDER BY ` + keys + t.m.OrderSQL() + ` LIMIT ` + limit + ` ` + locking + `) cq_branch`
	}
	return "SELECT " + strings.Join(names, ", ") + " FROM (" + strings.Join(branches, " UNION ALL ") + ") cq_next" + merge + " LIMIT " + limit
}

func (t *Table) Claim(ctx context.Context, request store.ClaimRequest) ([]store.Claimed, error) {
	if t.m.Watch {
		return nil, nil
	}
	t.lookForGroupIndex(ctx)
	request.Passing = false // There is no index by kind.
	from := t.cursor.from(request)
	claimed, err := t.claimFrom(ctx, request, from)
	if err != nil || from == nil || len(claimed) == request.Limit {
		return claimed, err
	}
	// The caller takes a short batch for an empty queue, so search again from the
	// front. An error here comes back in the next claim.
	request.Limit -= len(claimed)
	more, _ := t.claimFrom(ctx, request, nil)
	return append(claimed, more...), nil
}

func (t *Table) claimFrom(ctx context.Context, request store.ClaimRequest, from position) ([]store.Claimed, error) {
	s := &search{from: from}
	claimed, err := t.claim(ctx, request, s)
	t.cursor.moveTo(s.last, len(claimed), from == nil || err != nil)
	if s.discarded > 0 || store.AboutOneRow(err) {
		return t.claimAroundBadRows(ctx, request, claimed)
	}
	return claimed, err
}

// A search says which rows a claim may take, and gathers what it finds besides jobs.
type search struct {
	ids  []string // If set, only these.
	from position // Otherwise the next rows, from here if it is set.

	last      position // Of a full claim's last row.
	discarded int      // Rows that were set aside, as a trigger discards their update.
}

// claim takes rows as far as the queue's limits allow.
func (t *Table) claim(ctx context.Context, request store.ClaimRequest, s *search) ([]store.Claimed, error) {
	return t.rota.Claim(ctx, t.turns, request, func(ctx context.Context, request store.ClaimRequest, step *turns.Step) ([]store.Claimed, error) {
		return t.claimStep(ctx, request, step, s)
	})
}

func (t *Table) claimStep(ctx context.Context, request store.ClaimRequest, step *turns.Step, s *search) (claimed []store.Claimed, err error) {
	step.Arg("ids", s.ids)
	token := store.NewToken()
	args := t.claimArgs(request)
	args["token"], args["ids"], args["life"] = token, s.ids, store.NewLife()
	var undone []string
	err = t.underLayout(ctx, func(l *layout) (stopped bool, err error) {
		args["layout"] = l.signature
		read := func(rows pgx.Rows) error {
			claimed, undone = nil, nil
			c := store.Claimed{Job: jobs.Job{Queue: t.queue}, Token: token}
			var took pgtype.Bool
			var life int64
			var born string
			var last []*string
			_, err := pgx.ForEachRow(rows, []any{
				&c.Job.ID, &c.Job.Kind, (*[]byte)(&c.Job.Payload), &c.Job.Attempt, &c.Job.MaxAttempts, &c.Job.Revivals, &life, &born, &c.Job.Group, &c.Setbacks, &took, &last,
			}, func() error {
				switch {
				case !took.Valid:
					if stopped = last == nil; !step.InTurn { // Turns come in no order.
						s.last = last
					}
				case took.Bool:
					c.Job.Life = nameLife(life, c.Job.Kind, born)
					request.CheckInline(&c)
					t.deliver(&c)
					claimed = append(claimed, c)
				default:
					undone = append(undone, c.Job.ID)
				}
				return nil
			})
			return err
		}
		ranOut, err := t.change(ctx, t.stalls.hurriesClaim(), step.Around(source{t, l, s.ids != nil}, func(b *pgx.Batch) {
			b.Queue(t.claimSQL(request, t.pickSQL(l, request, s, step.InTurn, args)), args).Query(read)
		}))
		if ranOut && err == nil {
			t.stalls.note(&t.stalls.soundAt)
		} else if store.StalledInTrigger(err) {
			t.stalls.note(&t.stalls.stalledAt)
		}
		if err != nil {
			claimed, undone, s.last = nil, nil, nil // Rows that arrived before the commit failed do not count.
		}
		return stopped, err
	})
	if err != nil {
		return nil, err
	}
	if len(undone) > 0 {
		_ = t.setAside(ctx, undone, token, updateDiscarded, refusedRest) // Failing that, these leases expire.
	}
	s.discarded += len(undone)
	return claimed, nil
}

func (t *Table) claimArgs(request store.ClaimRequest) store.Args {
	return store.Args{
		"queue": t.queue, "revision": t.revision, "limit": request.Limit, "length": request.Lease,
		"kinds": request.Kinds.Kinds, "only": request.Kinds.Only, "worker": request.Worker, "inline": request.Inline,
	}
}

// mayClaimSQL has the conditions of a claim that are not the row's own.
func (t *Table) mayClaimSQL(kinds store.KindFilter) string {
	return kinds.SQL(t.kindSQL()) + " AND " + store.MayClaimSQL +
		" AND EXISTS (SELECT FROM canaryq.mappings cq_m WHERE cq_m.queue = @queue AND cq_m.revision = @revision)"
}

// pickSQL selects and locks the rows that a claim takes, in their order. It may add to args.
func (t *Table) pickSQL(l *layout, request store.ClaimRequest, s *search, inTurn bool, args store.Args) string {
	m := t.m
	columns := []string{t.column(m.ID) + "::text AS cq_id", t.countSQL(m.Attempts) + " AS cq_attempts"}
	for i, key := range m.OrderKeys() {
		columns = append(columns, key+" AS "+orderKeyName(i))
	}
	filter, ids := t.mayClaimSQL(request.Kinds)+" AND (SELECT cq_holds FROM cq_layout)", "(SELECT "+turns.ChosenSQL+")"
	if !inTurn {
		if filter, ids = filter+" AND "+turns.PlainSQL, "@ids"; s.ids == nil {
			return t.nextInSQL(t.narrow(t.claimable(l), s.from, args), "", columns, filter, "@limit", claimLock)
		}
	}
	return `SELECT cq_row.* FROM unnest(` + ids + `::text[]::` + m.IDType + `[]) cq_named (cq_key), LATERAL (
		SELECT ` + strings.Join(columns, ", ") + ` FROM ` + m.Table.SQL() + ` WHERE ` + t.hasKey() + `
			AND coalesce(` + strings.Join(t.claimable(l), " OR ") + `, false) AND ` + filter + ` ` + claimLock + `) cq_row`
}

func orderKeyName(i int) string { return "cq_order" + strconv.Itoa(i) }

// claimSQL yields a row for each lease that it took, saying whether the job's row took the claim
// too. One more row says neither. It has the position of a full claim, or NULL if the layout has changed.
func (t *Table) claimSQL(request store.ClaimRequest, picked string) string {
	m, table := t.m, t.m.Table.SQL()
	var last []string
	for i := range m.OrderKeys() {
		last = append(last, orderKeyName(i)+`::text COLLATE "C"`)
	}
	attempts := "cq_l.attempts + 1"
	if m.Attempts != "" {
		attempts = "excluded.attempts" // The table's own count rules.
	}
	// Rechecked, so that a finished row that shares the id is left alone.
	where := t.hasKey() + " AND coalesce(" + m.Status.ReadySQL() + " OR " + m.Status.ClaimedSQL() + ", false)"
	job := "cq_id, " + t.kindSQL() + " AS cq_kind, CASE WHEN cq_afresh THEN " + request.InlineSQL(t.storedPayloadSQL(), t.payloadSQL()) + " END AS cq_payload, cq_attempt, " +
		t.maxAttemptsSQL("cq_attempt") + " AS cq_most, cq_revivals, cq_life, " + t.bornSQL() + " AS cq_born, " + t.groupSQL() + " AS cq_group, cq_setbacks, coalesce(" + m.Status.ClaimedSQL() + ", false) AS cq_took"
	marked := "SELECT " + job + " FROM cq_leased, " + table + " WHERE " + where
	if set := t.claimAssignments(); len(set) > 0 {
		marked = "UPDATE " + table + " SET " + set.sql() + " FROM cq_leased WHERE " + where + " RETURNING " + job
	}
	return `WITH cq_layout AS MATERIALIZED (SELECT ` + t.layoutHoldsSQL() + ` AS cq_holds),
		cq_picked AS MATERIALIZED (` + picked + `),
		cq_leased (cq_id, cq_attempt, cq_revivals, cq_life, cq_setbacks, cq_afresh) AS (
			INSERT INTO canaryq.leases AS cq_l (queue, job_id, token, lease_until, attempts, life, started_at)
			SELECT @queue, cq_id, @token, now() + @length::interval, cq_attempts + 1, @life, now() FROM cq_picked
			ON CONFLICT (queue, job_id) DO UPDATE SET token = excluded.token, lease_until = excluded.lease_until, started_at = now(),
				attempts = ` + attempts + `, parked = false, dead_at = NULL, revivals = cq_l.revivals + (cq_l.dead_at IS NOT NULL)::integer,
				life = CASE WHEN cq_l.life IS NULL OR cq_l.dead_at IS NOT NULL THEN excluded.life ELSE cq_l.life END
			WHERE ` + leaseIsFreeSQL + ` RETURNING job_id, attempts, revivals, life, setbacks, checkpoint IS NULL, ` + t.keySQL("job_id") + `),
		cq_marked AS MATERIALIZED (` + marked + `)
		SELECT *, NULL::text[] FROM cq_marked
		UNION ALL SELECT cq_id, '', '', 0, 0, 0, 0, '', '', NULL, false, NULL FROM cq_leased WHERE cq_id NOT IN (SELECT cq_id FROM cq_marked)
		UNION ALL SELECT '', '', '', 0, 0, 0, 0, '', '', NULL, NULL,
			CASE WHEN cq_holds IS NOT FALSE THEN coalesce((SELECT ARRAY[` + strings.Join(last, ", ") + `] FROM cq_picked OFFSET @limit - 1 LIMIT 1), '{}') END FROM cq_layout`
}
