package observe

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

// So many rows are read in each step of the scan, however large the table.
const (
	oddScanStep   = 500
	oddScanNewest = 100
)

// OddRows takes one step through an adopted table: the rows after the id from,
// the newest rows, and the suspects that earlier steps found. It returns where
// the next step starts, which is "" at the end of the table.
func (o Observer) OddRows(ctx context.Context, from string, suspects []string) (odd []health.OddRow, next string, err error) {
	m := o.Mapping
	if o.Own || m.Watch || m.Status.Timestamp || m.Status.Column == "" {
		return nil, "", nil
	}
	table, id := m.Table.SQL(), o.Census.ID
	after := "true"
	if from != "" {
		after = id + " > @from::text::" + m.IDType
	}
	step := func(where, order, limit string) string {
		return `(SELECT ` + id + ` AS cq_id, ` + mapping.Quote(m.Status.Column) + ` AS cq_status, coalesce(` + m.RunningSQL() + `, false) AS cq_running,
			coalesce(` + m.ScopeSQL() + `, false) AND NOT coalesce(` + m.Status.KnownSQL() + `, false) AS cq_unknown
			FROM ` + table + ` WHERE ` + where + ` ORDER BY ` + order + ` LIMIT ` + limit + `)`
	}
	args := store.Args{"queue": o.Queue, "from": from, "suspects": suspects, "step": oddScanStep, "newest": oddScanNewest, "followed": health.OddLimit}
	var last []string
	err = o.DB.Batch(ctx, o.Settings, func(b *pgx.Batch) {
		store.QueueRows(b, &odd, `SELECT DISTINCT cq_id::text, coalesce(cq_status::text, 'NULL'), cq_running
			FROM (`+step(after, id, "@step")+` UNION ALL `+step("true", id+" DESC", "@newest")+`
				UNION ALL `+step(id+" = ANY (@suspects::text[]::"+m.IDType+"[])", id, "@followed")+`) cq_rows
			WHERE cq_unknown OR cq_running AND (
				SELECT token IS NOT NULL OR parked FROM canaryq.leases WHERE queue = @queue AND job_id = cq_id::text COLLATE "C") IS NOT TRUE`,
			args, pgx.RowToStructByPos)
		store.QueueRows(b, &last, `SELECT cq_id::text FROM (SELECT `+id+` AS cq_id FROM `+table+` WHERE `+after+`
			ORDER BY `+id+` OFFSET @step::integer - 1 LIMIT 1) cq_last`, args, pgx.RowTo[string])
	})
	if len(last) > 0 {
		next = last[0]
	}
	return odd, next, err
}
