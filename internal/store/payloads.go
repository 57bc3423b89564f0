package store

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
)

// InlineSQL is a payload's text as a claim returns it. One that is too large is
// NULL if its stored size shows that without reading it, and is otherwise cut short. It takes the argument @inline.
func (r ClaimRequest) InlineSQL(stored, text string) string {
	if r.Inline == 0 {
		return text
	}
	return "CASE WHEN pg_column_size(" + stored + ") > @inline::integer THEN NULL ELSE left(" + text + ", @inline::integer + 1) END"
}

// CheckInline leaves a job unloaded if [ClaimRequest.InlineSQL] did not bring all of its payload.
func (r ClaimRequest) CheckInline(c *Claimed) {
	if c.Unloaded = c.Job.Payload == nil || r.Inline > 0 && len(c.Job.Payload) > r.Inline; c.Unloaded {
		c.Job.Payload = nil
	}
}

// LoadPayloads implements [Table.Load], given a query for the payload's text of the job cq_id.
func LoadPayloads(ctx context.Context, db *DB, settings TxSettings, queue, payloadSQL string, claimed []Claimed, most int) ([]Claimed, error) {
	loaded, leases := slices.Clone(claimed), make([]Lease, len(claimed))
	for i := range loaded {
		leases[i], loaded[i].Size = loaded[i].Lease(), 0
	}
	args := LeaseArgs(queue, leases)
	args["most"] = most
	err := db.Batch(ctx, settings, func(b *pgx.Batch) {
		// The LIMIT keeps each payload from being turned into text three times.
		b.Queue(`SELECT cq_position, octet_length(cq_text), CASE WHEN octet_length(cq_text) <= @most::bigint THEN cq_text END
			FROM `+LeasesSQL+`, LATERAL (`+payloadSQL+` LIMIT 1) cq_row (cq_text)`, args).Query(func(rows pgx.Rows) error {
			var position, size int
			var payload []byte
			_, err := pgx.ForEachRow(rows, []any{&position, &size, &payload}, func() error {
				c := &loaded[position-1]
				c.Job.Payload, c.Size, c.Unloaded = payload, size, payload == nil
				return nil
			})
			return err
		})
	})
	return loaded, err
}
