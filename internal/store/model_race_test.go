package store_test

import (
	"cmp"
	"context"
	"encoding/json"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
)

// Which of two racing actions wins is not the model's to say, so these histories are held to its invariants.
func TestRacingHistoriesKeepTheModelsInvariants(t *testing.T) {
	t.Parallel()
	for seed := range max(*histories/12, 2) {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			r := &race{fixture: setup(t, own), ordered: seed%2 == 1, handlers: map[string]string{}, began: map[string]time.Time{}}
			if r.ordered {
				r.limit(jobs.Limit{Ordered: true})
			}
			var actors, workers sync.WaitGroup
			working, stop := context.WithCancel(t.Context())
			defer workers.Wait()
			defer stop()
			for i, act := range []func(*rand.Rand){r.produce, r.produce, r.produce, r.operate} {
				random := rand.New(rand.NewPCG(uint64(seed), uint64(i)))
				actors.Go(func() {
					for range 40 {
						act(random)
					}
				})
				workers.Go(func() { r.work(working, rand.New(rand.NewPCG(uint64(i), uint64(seed)))) })
			}
			actors.Wait()
			testenv.Eventually(t, "no job waits for ever", func() bool { return t.Failed() || r.count(`finished_at IS NULL AND id <> 0`) == 0 })
			stop()
			workers.Wait()
			r.checkRequests()
		})
	}
}

type race struct {
	*fixture
	ordered bool

	mu       sync.Mutex
	sent     []sentRequest
	handlers map[string]string    // The job that a handler has, by its id, its key and any ordered group.
	began    map[string]time.Time // When a handler last had each job.
}

type sentRequest struct {
	jobs.Request
	at  time.Time
	job string // Unknown for the line of a file.
}

func (r *race) someJob(random *rand.Rand) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.sent) == 0 {
		return nil
	}
	if id := pick(random, r.sent[max(len(r.sent)-12, 0):]...).job; id != "" {
		return []string{id}
	}
	return nil
}

func (r *race) produce(random *rand.Rand) {
	requests := make([]jobs.Request, pick(random, 1, 1, 4))
	for i := range requests {
		key := pick(random, "", "u", "v", "d", "e")
		requests[i] = jobs.Request{Kind: "k" + key, Queue: queueName, Group: pick(random, "a", "b", "c")}
		if key >= "u" {
			requests[i].UniqueKey = key
		} else {
			requests[i].DebounceKey = key
		}
		switch random.IntN(6) {
		case 0:
			requests[i].After = r.someJob(random)
		case 1:
			requests[i].ExpiresAt = time.Now().Add(20 * time.Millisecond)
		}
	}
	ctx, at, ids := r.t.Context(), time.Now(), make([]string, len(requests))
	err := pgx.BeginFunc(ctx, r.Admin, func(tx pgx.Tx) (err error) {
		defer time.Sleep(time.Duration(random.IntN(5)) * time.Millisecond)
		if random.IntN(4) > 0 {
			ids, err = jobs.EnqueueAll(ctx, tx, requests)
			return err
		}
		lines, _ := json.Marshal(requests)
		_, staging := tx.Exec(ctx, `SELECT canaryq.stage_jobs($1), pg_sleep(0.005)`, string(lines))
		_, err = tx.Exec(ctx, `SELECT canaryq.enqueue_staged()`)
		return cmp.Or(staging, err)
	})
	if !assert.NoError(r.t, err) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, request := range requests {
		r.sent = append(r.sent, sentRequest{request, at, ids[i]})
	}
}

func (r *race) operate(random *rand.Rand) {
	time.Sleep(time.Duration(random.IntN(10)) * time.Millisecond)
	records, err := admin.OpenRecords(r.t.Context(), r.db, queueName)
	if assert.NoError(r.t, err) {
		filter := pick(random, admin.Filter{Kind: "k" + pick(random, "", "u", "d")}, admin.Filter{Group: "a"})
		_, err = records.Repair(r.t.Context(), pick(random, admin.Retry, admin.Cancel), filter)
		assert.NoError(r.t, err)
	}
}

func (r *race) work(ctx context.Context, random *rand.Rand) {
	table := r.anotherWorker()
	for ctx.Err() == nil {
		assert.NoError(r.t, table.Promote(r.t.Context()))
		claimed, _ := r.take(table, store.ClaimRequest{Limit: 3})
		var outcomes []store.Outcome
		for _, attempt := range claimed {
			outcomes = append(outcomes, outcomeOf(attempt, pick(random, succeeds, succeeds, succeeds, dies, fails, givenBack), 0))
		}
		r.handle(claimed, time.Duration(1+random.IntN(10))*time.Millisecond)
		for _, written := range table.Finish(r.t.Context(), outcomes) {
			assert.Nil(r.t, written.Failure)
		}
	}
}

func (r *race) handle(claimed []store.Claimed, takes time.Duration) {
	var held []string
	r.mu.Lock()
	for _, attempt := range claimed {
		job := attempt.Job
		r.began[job.ID] = time.Now()
		names := []string{"job " + job.ID}
		key := testenv.Scalar[string](r.t, r.Database, `SELECT concat(unique_key, debounce_key) FROM canaryq.jobs WHERE id = `+job.ID)
		if key != "" {
			names = append(names, "key "+key)
		}
		if r.ordered {
			names = append(names, "group "+job.Group)
		}
		for _, name := range names {
			assert.Empty(r.t, r.handlers[name], "%s runs twice at once, the second time in job %s", name, job.ID)
			r.handlers[name] = job.ID
		}
		held = append(held, names...)
	}
	r.mu.Unlock()
	time.Sleep(takes)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range held {
		delete(r.handlers, name)
	}
}

func (r *race) checkRequests() {
	var plain, parents int
	for _, request := range r.sent {
		parents += len(request.After)
		switch {
		case request.Kind == "k":
			plain++
		case request.DebounceKey != "" && request.job != "" && r.count(`state <> 'cancelled' AND id = `+request.job) == 1:
			assert.True(r.t, r.began[request.job].After(request.at), "job %s did not run after a request that it took", request.job)
		}
	}
	require.Equal(r.t, plain, r.count(`kind = 'k'`), "jobs with no key")
	require.LessOrEqual(r.t, r.Count(r.t, `SELECT count(*) FROM canaryq.dependencies`), len(r.sent)+parents, "rows of dependencies")
}
