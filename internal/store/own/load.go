package own

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
)

// inlineSQL is the payload as a claim returns it. A job that comes with more than that is left for Load.
func inlineSQL(request store.ClaimRequest) string {
	return `CASE WHEN after IS NULL AND checkpoint IS NULL THEN ` + request.InlineSQL("payload", "payload::text") + ` END`
}

// loadSQL measures the parents' results one at a time before it gathers them,
// since together they may be gigabytes. Each LIMIT keeps its row from being computed twice.
const loadSQL = `SELECT cq_position, size, CASE WHEN fits THEN payload END, CASE WHEN fits THEN checkpoint END,
		CASE WHEN fits AND after IS NOT NULL THEN (
			SELECT json_agg(coalesce((SELECT json_build_object('id', id::text, 'result', result) FROM canaryq.jobs WHERE id = parent AND result IS NOT NULL),
				json_build_object('id', parent::text)) ORDER BY place)
			FROM unnest(after) WITH ORDINALITY parents (parent, place))::text END
	FROM ` + store.LeasesSQL + `,
		LATERAL (SELECT payload::text, checkpoint::text, after FROM canaryq.jobs WHERE ` + heldSQL + ` LIMIT 1) job,
		LATERAL (SELECT octet_length(payload) + coalesce(octet_length(checkpoint), 0) + coalesce((
			SELECT sum((SELECT octet_length(result::text) FROM canaryq.jobs WHERE id = parent)) FROM unnest(after) parent), 0) AS size LIMIT 1) measured,
		LATERAL (SELECT size <= @most::bigint AS fits) judged`

// Load also reads each job's checkpoint and its parents' results, which count towards its size.
func (t *Table) Load(ctx context.Context, claimed []store.Claimed, most int) ([]store.Claimed, error) {
	loaded, leases := slices.Clone(claimed), make([]store.Lease, len(claimed))
	for i := range loaded {
		leases[i], loaded[i].Size = loaded[i].Lease(), 0
	}
	args := store.LeaseArgs(t.queue, leases)
	args["most"] = most
	err := t.db.Batch(ctx, store.TxSettings{}, func(b *pgx.Batch) {
		b.Queue(loadSQL, args).Query(func(rows pgx.Rows) error {
			var position, size int
			var payload, checkpoint, parents []byte
			_, err := pgx.ForEachRow(rows, []any{&position, &size, &payload, &checkpoint, &parents}, func() error {
				c := &loaded[position-1]
				c.Job.Payload, c.Job.Checkpoint, c.Size, c.Unloaded = payload, checkpoint, size, payload == nil
				if parents == nil {
					return nil
				}
				return json.Unmarshal(parents, &c.Job.After)
			})
			return err
		})
	})
	return loaded, err
}
