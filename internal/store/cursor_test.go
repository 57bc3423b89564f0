package store_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/testenv"
)

// Past 5,000 rows, each claim of an adopted table goes on from the last.
func TestALongBacklogIsClaimedWholeAndInOrder(t *testing.T) {
	t.Parallel()
	const rows, tail = 5060, 60
	for name, change := range map[string]func(*mapping.Mapping){
		"by id":              func(*mapping.Mapping) {},
		"by a zoneless time": func(m *mapping.Mapping) { m.CreatedAt, m.Zone = "made", "Asia/Tokyo" },
		"by run time":        func(m *mapping.Mapping) { m.RunAt = "due" },
		"by arrival":         func(m *mapping.Mapping) { m.RunAt, m.CreatedAt, m.ByArrival = "due", "made", true },
		"by priority":        func(m *mapping.Mapping) { m.Priority, m.RunAt, m.ByArrival = "rank", "due", true },
		"by low priority":    func(m *mapping.Mapping) { m.Priority, m.LowPriorityFirst = "rank", true },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := letters
			s.create += `; ALTER TABLE letters ADD made timestamp, ADD rank smallint`
			s.mapping.Payload, s.mapping.PayloadFormat = "body", mapping.PayloadJSON
			change(&s.mapping)
			f := setup(t, s)
			f.sql(s.mapping.SuggestedIndex() + `INSERT INTO letters (id, made, due, rank)
				SELECT n, made, CASE WHEN n % 3 > 0 THEN made AT TIME ZONE 'UTC' END, CASE WHEN n <= 5000 THEN 1 ELSE nullif(n % 4, 3) END
				FROM generate_series(1, ` + strconv.Itoa(rows) + `) n, LATERAL (SELECT timestamp '2020-01-01' + n * interval '1.000001 s' AS made) m`)
			claim := func(limit int) (ids []string) {
				claimed, err := f.jobs.Claim(t.Context(), store.ClaimRequest{Limit: limit, Lease: time.Minute, Continues: true})
				require.NoError(t, err)
				for _, job := range claimed {
					ids = append(ids, job.Job.ID)
				}
				return ids
			}
			for range (rows - tail) / 1000 {
				require.Len(t, claim(1000), 1000)
			}
			want := testenv.Scalar[[]string](t, f.Database, `SELECT array_agg(id::text ORDER BY `+s.mapping.LineSQL()+`) FROM letters WHERE status = 'new'`)
			for i := 0; i < tail; i += 4 {
				assert.ElementsMatch(t, want[i:i+4], claim(4))
			}
			f.sql(`UPDATE letters SET status = 'new' WHERE id = 1; DELETE FROM canaryq.leases WHERE job_id = '1'`)
			assert.Equal(t, []string{"1"}, claim(4), "a row in front of the cursor is not left behind")
		})
	}
}
