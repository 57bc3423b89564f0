package e2e

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/jobs"
)

// produceGraphs enqueues diamonds until it is stopped. Each hangs from a job that
// was committed before, and may well finish while the diamond's transaction is open.
func (l *load) produceGraphs(seed uint64) (stop func()) {
	random := rand.New(rand.NewPCG(seed, 2))
	producing, cancel := context.WithCancel(l.at.t.Context())
	ctx := context.WithoutCancel(producing)
	step := jobs.Request{Queue: l.at.queue, Kind: "brief"}
	var producer sync.WaitGroup
	producer.Go(func() {
		for n := 0; wait.Sleep(producing, 200*time.Millisecond); n++ {
			root := step
			if n%5 == 1 {
				root.Payload = badPayload
			}
			id, err := jobs.Enqueue(ctx, l.at.Admin, root)
			if err != nil {
				continue // The database is down.
			}
			var graph jobs.Graph
			side := step
			side.After = []string{id}
			graph.Add(step, graph.Add(side), graph.Add(side))
			_ = pgx.BeginFunc(ctx, l.at.Admin, func(tx pgx.Tx) error {
				_, err := graph.Enqueue(ctx, tx)
				time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
				return err
			})
		}
	})
	return func() { cancel(); producer.Wait() }
}

// checkParents holds that a job comes with the result that each parent gave, which is its id.
func (l *load) checkParents(job jobs.Job) {
	for _, parent := range job.After {
		assert.Equal(l.at.t, strconv.Quote(parent.ID), string(parent.Result), "what job %s got from its parent", job.ID)
	}
}

// checkGraphs holds that no dependant is stranded, ran early, or was cancelled with no cause.
func (c *chaos) checkGraphs() {
	c.awaitJobs(0, "after IS NOT NULL AND finished_at IS NULL")
	parent := func(such string) string {
		return `EXISTS (SELECT FROM canaryq.jobs p WHERE p.id = ANY (jobs.after) AND (` + such + `))`
	}
	assert.Zero(c.t, c.jobs(`started_at IS NOT NULL AND `+parent(`p.state <> 'done' OR p.finished_at > jobs.finished_at`)), "ran before a parent was done")
	assert.Zero(c.t, c.jobs(`after IS NOT NULL AND (state = 'cancelled') <> `+parent(`p.state <> 'done'`)))
	done, cancelled := c.jobs(`after IS NOT NULL AND state = 'done'`), c.jobs(`cancelled_by IS NOT NULL`)
	assert.Positive(c.t, min(done, cancelled))
	c.t.Logf("%d dependants done, and %d cancelled with their parents", done, cancelled)
}
