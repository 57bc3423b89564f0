// Package operate is what an operator can do to jobs and queues. The CLI, the
// HTTP API and the console all call it, so that they cannot disagree.
package operate

import (
	"context"
	"time"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/starter"
)

// serverLimit is how long a server has to show that it is there, where the other would do.
const serverLimit = 3 * time.Second

// A Queue is reached through two servers, either of which may be down or not configured.
type Queue struct {
	Name     string
	Database func(context.Context) (*store.DB, error)
	Temporal func(context.Context) (*starter.Queue, error)
}

func (q Queue) inDatabase(ctx context.Context, do func(context.Context, *store.DB) error) error {
	ctx, cancel := context.WithTimeout(ctx, serverLimit)
	defer cancel()
	db, err := q.Database(ctx)
	if err != nil {
		return err
	}
	return do(ctx, db)
}
