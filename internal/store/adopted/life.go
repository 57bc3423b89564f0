package adopted

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

// A row's life comes from the transaction that enqueued it, which a replica or a physical
// backup has too. A view has no xmin, and column grants leave it out, so there it is random.
type lifeSource struct {
	cluster pgtype.Int8 // The cluster's id, if xmin can be read. It keeps another cluster from repeating a life.
	asked   time.Time
}

// lifeSeed returns the number from which a claim makes its new lives.
func (t *Table) lifeSeed(ctx context.Context) (seed int64, byXmin bool, err error) {
	source := t.lifeSource.Load()
	if source == nil || time.Since(source.asked) > 10*time.Second {
		source = &lifeSource{asked: time.Now()}
		if err := t.SQL.Bind("life source", nil, nil).ScanRow(ctx, &source.cluster); err != nil {
			return 0, false, err
		}
		t.lifeSource.Store(source)
	}
	if !source.cluster.Valid {
		return rand.Int64(), false, nil
	}
	return source.cluster.Int64, true, nil
}
