package observe

import (
	"cmp"
	"context"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/queue"
)

// Account applies any kind of table's rules to one job.
type Account struct {
	Observer Observer
	Rules    func(store.KindFilter) store.Rules

	// These are expressions on the job's row, for the fields of [store.Standing].
	Kind, State, Attempts, LastError string
	DueAt, StartedAt, LeaseEnds, End string
	Token                            string // Of its lease.
	Setbacks                         string
	CancelledBy                      string // Empty for a table with no dependencies.
	Unrecorded                       string // Empty if the table keeps no such note.
}

// Standing reads what the table says of a job.
func (a Account) Standing(ctx context.Context, id string, kinds store.KindFilter) (*store.Standing, error) {
	o := a.Observer
	var times []string
	for _, at := range []string{a.DueAt, a.StartedAt, a.LeaseEnds, a.End} {
		times = append(times, "nullif(nullif(("+at+")::timestamptz, 'infinity'), '-infinity')")
	}
	found, err := store.Collect(ctx, o.DB, o.Settings, `SELECT `+a.Rules(kinds).ReasonSQL()+`, `+a.Kind+`,
			coalesce((`+a.State+`)::text, 'NULL'), coalesce(`+a.Attempts+`, 0), coalesce(`+a.LastError+`, ''),
			coalesce((`+cmp.Or(a.CancelledBy, "NULL")+`)::text, ''), coalesce(`+a.Token+` < 0, false), (`+a.Setbacks+`) -> 'refusals' IS NOT NULL,
			coalesce(`+cmp.Or(a.Unrecorded, "NULL")+`, ''), now(), `+strings.Join(times, ", ")+`
		FROM `+o.Census.Table.SQL()+` WHERE `+o.Census.ID+` = @id::text::`+o.Census.IDType+` AND `+o.Census.Predicates("@queue").Scope,
		store.Args{"queue": o.Queue, "id": id, "kinds": kinds.Kinds, "only": kinds.Only},
		func(row pgx.CollectableRow) (*store.Standing, error) {
			var s store.Standing
			var reason [2]string
			err := row.Scan(&reason, &s.Kind, &s.State, &s.Attempts, &s.LastError, &s.CancelledBy, &s.AwaitsCallback, &s.TurnedAway,
				&s.Unrecorded, &s.Now, &s.DueAt, &s.StartedAt, &s.LeaseEnds, &s.End)
			s.Reason, s.Detail = queue.Reason(reason[0]), reason[1]
			return &s, err
		})
	var standing *store.Standing
	for _, row := range found { // Finished rows may share the id of one that waits.
		if standing == nil || standing.Reason == queue.ReasonFinished {
			standing = row
		}
	}
	return standing, err
}

// Place returns a job's position among those that a claim would take, from 1. It is 0 if the job is not among the first [store.LongestLine].
func (a Account) Place(ctx context.Context, id string) (place int, err error) {
	o := a.Observer
	err = o.DB.ScanRow(ctx, o.Settings, `SELECT coalesce((SELECT cq_place FROM (
			SELECT cq_job, row_number() OVER () AS cq_place FROM (`+o.HeadSQL+`) cq_head (cq_job) LIMIT @head) cq_line
		WHERE cq_job = @id::text::`+o.Census.IDType+`::text LIMIT 1), 0)`,
		store.Args{"queue": o.Queue, "id": id, "head": store.LongestLine}, &place)
	return place, err
}
