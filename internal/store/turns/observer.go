package turns

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
)

// An Observer adds a queue's limits to what a check knows of its table.
type Observer struct {
	store.Observer

	DB       *store.DB
	Settings store.TxSettings
	Queue    string
	Table    Table
	Source   func() Watched // Called after each snapshot, which may have changed it.
}

// Watched is a source whose jobs a check can follow.
type Watched interface {
	Source
	// HeadSQL selects the id, kind and turn, as in [health.Waiting], of the rows of cq_chosen.
	HeadSQL() string
	// FrontsSQL defines cq_fronts, with the cq_id, cq_kind, cq_group and cq_due of
	// the jobs that wait at the front of each group, up to a bound.
	FrontsSQL() string
	// IdleSinceSQL is when the unfinished job with this id last began, or else was
	// enqueued. It is NULL if the job is due, and so waits for nothing but a claim.
	IdleSinceSQL(id string) string
}

// Observe leaves the jobs that a limit holds out of the snapshot's head. They still count as due.
func (o Observer) Observe(ctx context.Context) (health.Snapshot, error) {
	snapshot, err := o.Observer.Observe(ctx)
	if err != nil || len(snapshot.Head) == 0 {
		return snapshot, err
	}
	limits, err := Read(ctx, o.DB, o.Queue)
	if err != nil || len(limits) == 0 {
		return snapshot, err
	}
	choice, source := Choice{Table: o.Table, Limits: limits, Most: "@head::integer"}, o.Source()
	snapshot.Limited = true
	snapshot.Head, err = store.Collect(ctx, o.DB, o.Settings, choice.With(source)+" "+source.HeadSQL(),
		store.Args{"queue": o.Queue, "head": health.HeadLength}, pgx.RowToStructByPos[health.Waiting])
	return snapshot, err
}

// LongestHold finds the due job that has been held for longest by a limit under
// which no job has started meanwhile. A rate always moves, so it holds none in this way.
func (o Observer) LongestHold(ctx context.Context) (health.Hold, error) {
	limits, err := Read(ctx, o.DB, o.Queue)
	if err != nil || !slices.ContainsFunc(limits, func(l Limit) bool { return l.mostSQL() != "" }) {
		return health.Hold{}, err
	}
	job := Job{Kind: "cq_kind", Group: "cq_group"}
	var stills []string
	for _, s := range limits.scopes() {
		if slots := s.slotsSQL(job, tallySQL); slots != "" {
			stills = append(stills, "CASE WHEN "+slots+" <= 0 THEN ((SELECT cq_tally FROM cq_starts) ->> ("+s.bucketSQL(job)+"))::timestamptz END")
		}
	}
	if first := limits.FirstSQL(o.Table, job); first != "" {
		stills = append(stills, "(SELECT "+o.Source().IdleSinceSQL("cq_first")+" FROM (SELECT "+first+" AS cq_first OFFSET 0) cq_order)")
	}
	holds, err := store.Collect(ctx, o.DB, o.Settings, `WITH RECURSIVE cq_usage AS MATERIALIZED (`+limits.tallySQL(o.Table.Running, countSQL)+`),
			cq_starts AS MATERIALIZED (`+limits.tallySQL(o.Table.Running, latestStartSQL)+`), `+o.Source().FrontsSQL()+`
		SELECT cq_id::text, date_part('epoch', now() - greatest(cq_still, cq_due))
		FROM (SELECT cq_id, cq_due, `+least(stills...)+` AS cq_still FROM cq_fronts OFFSET 0) cq_held
		WHERE cq_still IS NOT NULL ORDER BY 2 DESC LIMIT 1`, store.Args{"queue": o.Queue},
		func(row pgx.CollectableRow) (hold health.Hold, err error) {
			var seconds float64
			err = row.Scan(&hold.JobID, &seconds)
			hold.For = time.Duration(seconds * float64(time.Second))
			return hold, err
		})
	if len(holds) == 0 {
		return health.Hold{}, err
	}
	return holds[0], nil
}
