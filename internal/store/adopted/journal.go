package adopted

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
)

// SaveCheckpoint keeps the checkpoint in the job's lease, with its life, since a lease may outlast that.
func (t *Table) SaveCheckpoint(ctx context.Context, job store.Claimed, checkpoint json.RawMessage) (bool, error) {
	args := store.LeaseArgs(t.queue, []store.Lease{job.Lease()})
	args["checkpoint"], args["life"] = string(checkpoint), job.Job.Life
	saved, err := store.Collect(ctx, t.db, t.settings(), `UPDATE canaryq.leases SET checkpoint = @checkpoint::jsonb, checkpoint_life = @life
		FROM `+store.LeasesSQL+` WHERE `+leaseIsHeldSQL+` RETURNING true`, args, pgx.RowTo[bool])
	return len(saved) > 0, err
}

func (t *Table) SaveProgress(ctx context.Context, leases []store.Lease, reports []json.RawMessage) error {
	return store.WriteProgress(ctx, t.db, t.queue, "canaryq.leases", leaseIsHeldSQL, leases, reports)
}

// LetsHandlersFinish is false, as only the worker's own checked write may end a row.
func (*Table) LetsHandlersFinish() bool { return false }

// addCheckpoints gives each job whose payload has been read the checkpoint of its life.
func (t *Table) addCheckpoints(ctx context.Context, loaded []store.Claimed) error {
	var leases []store.Lease
	var lives []string
	var jobs []*store.Claimed
	for i, c := range loaded {
		if !c.Unloaded {
			leases, lives, jobs = append(leases, c.Lease()), append(lives, c.Job.Life), append(jobs, &loaded[i])
		}
	}
	if len(jobs) == 0 {
		return nil
	}
	args := store.LeaseArgs(t.queue, leases)
	args["lives"] = lives
	found, err := store.Collect(ctx, t.db, t.settings(), `SELECT cq_position, checkpoint::text FROM `+store.LeasesSQL+`, LATERAL (
		SELECT checkpoint FROM canaryq.leases WHERE `+leaseIsHeldSQL+` AND checkpoint_life = (@lives::text[])[cq_position] LIMIT 1) cq_saved`,
		args, pgx.RowToStructByPos[struct {
			Position   int
			Checkpoint []byte
		}])
	for _, saved := range found {
		c := jobs[saved.Position-1]
		c.Job.Checkpoint, c.Size = saved.Checkpoint, c.Size+len(saved.Checkpoint)
	}
	return err
}
