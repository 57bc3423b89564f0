package store_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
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
	calls   atomic.Int64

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
	call := r.calls.Add(1)
	for i := range requests {
		key := pick(random, "", "u", "v", "d", "e", "s", "s")
		requests[i] = jobs.Request{Kind: "k" + key, Queue: queueName, Group: pick(random, "a", "b", "c"), Payload: []int64{call, int64(i)}}
		switch key {
		case "u", "v":
			requests[i].UniqueKey, requests[i].SequenceKey = key, pick(random, "", "s", "t")
		case "s":
			requests[i].SequenceKey = pick(random, "s", "t")
		default:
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
		if len(requests) == 1 && random.IntN(2) == 0 {
			ids[0], err = jobs.Enqueue(ctx, tx, requests[0])
			return err
		}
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
		filter := pick(random, admin.Filter{Kind: "k" + pick(random, "", "u", "d", "s")}, admin.Filter{Group: "a"})
		_, err = records.Repair(r.t.Context(), pick(random, admin.Retry, admin.Cancel), filter)
		assert.NoError(r.t, err)
	}
}

func (r *race) work(ctx context.Context, random *rand.Rand) {
	table := r.anotherWorker()
	for ctx.Err() == nil {
		assert.NoError(r.t, table.Promote(r.t.Context()))
		claimed, _ := r.take(table, store.ClaimRequest{Limit: 3})
		r.handle(claimed, time.Duration(1+random.IntN(10))*time.Millisecond)
		var outcomes []store.Outcome
		var signals sync.WaitGroup
		for _, attempt := range claimed {
			how := pick(random, succeeds, succeeds, succeeds, dies, fails, givenBack, suspends)
			if how == suspends && !r.await(attempt, random, &signals) {
				how = fails
			}
			outcomes = append(outcomes, outcomeOf(attempt, how, 0))
		}
		for _, written := range table.Finish(r.t.Context(), outcomes) {
			assert.Nil(r.t, written.Failure)
		}
		signals.Wait()
	}
}

// await begins a short sleep, or a wait whose signal races the suspension. It reports whether that has yet to end.
func (r *race) await(attempt store.Claimed, random *rand.Rand, signals *sync.WaitGroup) bool {
	name, span := strconv.FormatInt(attempt.Token, 10), time.Duration(random.IntN(20))*time.Millisecond
	wait := pick(random, jobctx.Wait{Name: name, For: jobctx.ForTime, Span: &span}, jobctx.Wait{Name: name, For: jobctx.ForSignal, Subject: name})
	output, err := r.delivery(attempt).Await(r.t.Context(), wait)
	if !errors.Is(err, jobs.ErrLeaseLost) {
		assert.NoError(r.t, err)
	}
	if wait.For == jobctx.ForSignal {
		signals.Go(func() {
			time.Sleep(span)
			err := jobs.Signal(r.t.Context(), r.Admin, attempt.Job.ID, name, true)
			if !errors.Is(err, jobs.ErrFinished) {
				assert.NoError(r.t, err)
			}
		})
	}
	return err == nil && len(output) == 0
}

func (r *race) handle(claimed []store.Claimed, takes time.Duration) {
	var held []string
	r.mu.Lock()
	for _, attempt := range claimed {
		job := attempt.Job
		r.began[job.ID] = time.Now()
		names := testenv.Scalar[[]string](r.t, r.Database, `SELECT array_remove(
			ARRAY['job ' || id, 'key ' || unique_key, 'key ' || debounce_key, 'key ' || sequence_key], NULL) FROM canaryq.jobs WHERE id = `+job.ID)
		// One that was retried, or has a parent, may have come back since the claim.
		passed := r.count(`finished_at IS NULL AND revivals = 0 AND after IS NULL AND id < ` + job.ID + `
			AND sequence_key = (SELECT sequence_key FROM canaryq.jobs WHERE id = ` + job.ID + `)`)
		assert.Zero(r.t, passed, "job %s has passed others of its sequence", job.ID)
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
	var plain, sequenced, parents int
	for _, request := range r.sent {
		parents += len(request.After)
		switch {
		case request.Kind == "k":
			plain++
		case request.Kind == "ks":
			sequenced++
		case request.DebounceKey != "" && request.job != "" && r.count(`state <> 'cancelled' AND id = `+request.job) == 1:
			assert.True(r.t, r.began[request.job].After(request.at), "job %s did not run after a request that it took", request.job)
		}
	}
	require.Equal(r.t, plain, r.count(`kind = 'k'`), "jobs with no key")
	require.Equal(r.t, sequenced, r.count(`kind = 'ks'`), "jobs with only a sequence key")
	require.Zero(r.t, r.Count(r.t, `SELECT count(*) FROM canaryq.jobs a JOIN canaryq.jobs b USING (sequence_key)
		WHERE a.payload -> 0 = b.payload -> 0 AND a.payload -> 1 < b.payload -> 1 AND a.id > b.id`), "jobs out of their call's order")
	require.LessOrEqual(r.t, r.Count(r.t, `SELECT count(*) FROM canaryq.dependencies`), len(r.sent)+parents, "rows of dependencies")
}
