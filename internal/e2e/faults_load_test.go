package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/jobs"
)

// A load is the fault harness's producers. They ignore errors, as the database is often down.
type load struct {
	*chaos
	resting   atomic.Bool // Only the schedules make jobs.
	end       context.CancelFunc
	producers sync.WaitGroup

	limiting sync.Mutex
	limited  []string // The queues that have limits now.

	lock      sync.Mutex
	committed map[string][]string // The ids that are known to have been, by queue.
	cancelled []string
	debounced int            // The payload of the last debounced request that was committed.
	ticks     map[string]int // How many each schedule should have made.
}

func (c *chaos) startLoad() *load {
	producing, end := context.WithCancel(c.t.Context())
	l := &load{chaos: c, end: end, committed: map[string][]string{}, ticks: map[string]int{}}
	c.t.Cleanup(l.producers.Wait)
	var streams uint64
	every := func(period time.Duration, produce func(context.Context, int, *rand.Rand)) {
		streams++
		random := rand.New(rand.NewPCG(*faultSeed, streams))
		l.producers.Go(func() {
			for n := 0; wait.Sleep(producing, period); n++ {
				if !l.resting.Load() {
					produce(context.WithoutCancel(producing), n, random)
				}
			}
		})
	}
	every(100*time.Millisecond, l.single)
	every(250*time.Millisecond, l.row)
	every(time.Second, l.diamond)
	every(3*time.Second, l.bulk)
	c.sql(runLedgerSQL)
	require.NoError(c.t, jobs.SetBudget(producing, c.Admin, "chaos", chaosBudget, time.Second))
	every(4*time.Second, l.agents)
	l.limitOnly(c.queues()...)
	every(3*time.Second, l.fillLimits)
	for _, name := range c.queues() {
		c.cliAsAdmin("schedule", "add", "tick", "tick", "--cron", "@every 1s", "--queue", name)
	}
	return l
}

func (l *load) stop() {
	l.end()
	l.producers.Wait()
	require.NoError(l.t, l.signalAgents(l.t.Context()))
	for _, name := range l.queues() {
		l.ticks[name] = l.Count(l.t, `WITH removed AS (DELETE FROM canaryq.schedules WHERE queue = $1 RETURNING next_run_at)
			SELECT extract(epoch FROM next_run_at - (SELECT at FROM first_ticks WHERE queue = $1))::integer FROM removed`, name)
	}
}

func (l *load) note(name string, ids []string, err error) bool {
	l.lock.Lock()
	defer l.lock.Unlock()
	if err == nil {
		l.committed[name] = append(l.committed[name], ids...)
	}
	return err == nil
}

func (l *load) add(ctx context.Context, request jobs.Request) (id string, ok bool) {
	request.Queue = l.queue
	if request.Payload == nil {
		request.Payload = json.RawMessage(privatePayload)
	}
	id, err := jobs.Enqueue(ctx, l.Admin, request)
	return id, l.note(l.queue, []string{id}, err)
}

// single enqueues one job in a transaction of its own, of each sort in turn.
func (l *load) single(ctx context.Context, n int, random *rand.Rand) {
	switch n % 20 {
	case 0, 7, 14:
		id, ok := l.add(ctx, jobs.Request{Kind: "long"})
		if ok && n%40 == 0 {
			time.Sleep(time.Duration(random.IntN(10)) * time.Millisecond)
			if cancelled, _ := jobs.Cancel(ctx, l.Admin, id); cancelled {
				l.cancelled = append(l.cancelled, id)
			}
		}
	case 1:
		l.add(ctx, jobs.Request{Kind: "brief", Payload: json.RawMessage([]string{failsForGood, failsOnce}[random.IntN(2)])})
	case 2, 12:
		l.add(ctx, jobs.Request{Kind: "later"})
	case 3, 13:
		l.add(ctx, jobs.Request{Kind: "pages"})
	case 4:
		l.add(ctx, jobs.Request{Kind: "command"})
	case 5:
		l.add(ctx, jobs.Request{Kind: "workflow"})
	case 6, 16:
		due := time.Now().Add(100 * time.Millisecond)
		request := jobs.Request{Kind: "expiring", RunAt: due, ExpiresAt: due.Add(time.Duration(1+random.IntN(1000)) * time.Millisecond)}
		if n%80 == 16 {
			request = jobs.Request{Kind: "expiring", ExpiresAt: time.Now()}
		}
		l.add(ctx, request)
	case 8:
		for i := range 3 { // Each may find the last one waiting, running or done.
			if _, ok := l.add(ctx, jobs.Request{Kind: "keyed", DebounceKey: "debounced", Payload: n + i}); ok {
				l.debounced = n + i
			}
			time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond)
		}
	case 9, 10:
		l.add(ctx, jobs.Request{Kind: "keyed", UniqueKey: "unique", RunAt: time.Now().Add(100 * time.Millisecond)})
	default:
		l.add(ctx, jobs.Request{Kind: "brief", Priority: int32(n % 3)})
	}
}

func (l *load) insert(ctx context.Context, kinds, groups []string, payload string) {
	rows, _ := l.Admin.Query(ctx, `INSERT INTO tasks (kind, tenant, payload)
		SELECT *, $3::text::jsonb FROM unnest($1::text[], $2::text[]) RETURNING id::text`, kinds, groups, payload)
	ids, err := pgx.CollectRows(rows, pgx.RowTo[string])
	l.note(l.adopted, ids, err)
}

func (l *load) row(ctx context.Context, n int, _ *rand.Rand) {
	kinds, payloads := []string{"brief", "long", "brief", "later", "brief"}, map[int]string{0: failsForGood, 10: failsOnce}
	payload, odd := payloads[n%20]
	if !odd {
		payload = "{}"
	}
	l.insert(ctx, []string{kinds[n%len(kinds)]}, nil, payload)
}

// diamond hangs three jobs from one that was committed before, and may well finish while their transaction is open.
func (l *load) diamond(ctx context.Context, n int, random *rand.Rand) {
	step := jobs.Request{Queue: l.queue, Kind: "brief"}
	root := step
	side := step
	if n%4 == 1 {
		root.Payload = json.RawMessage(failsForGood)
	}
	id, ok := l.add(ctx, root)
	if !ok {
		return
	}
	side.After = []string{id}
	var graph jobs.Graph
	graph.Add(step, graph.Add(side), graph.Add(side))
	var ids []string
	err := pgx.BeginFunc(ctx, l.Admin, func(tx pgx.Tx) (err error) {
		ids, err = graph.Enqueue(ctx, tx)
		time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
		return err
	})
	l.note(l.queue, ids, err)
}

// bulk fills a worker's slots with jobs that end at once.
func (l *load) bulk(ctx context.Context, _ int, _ *rand.Rand) {
	ids, err := jobs.EnqueueAll(ctx, l.Admin, slices.Repeat([]jobs.Request{{Queue: l.queue, Kind: "bulk"}}, 2*chaosSlots))
	l.note(l.queue, ids, err)
}

const chaosRate = 4

var chaosLimits = []jobs.Limit{
	{Kind: "capped", Concurrency: 3},
	{Kind: "capped", PerGroup: true, Concurrency: 2},
	{Kind: "step", Ordered: true},
	{Kind: "paced", Rate: jobs.Rate{Jobs: chaosRate, Per: time.Second}},
}

// limitOnly gives these queues the limits, and takes them from the other, whose claim is then the plain one.
func (l *load) limitOnly(names ...string) {
	l.limiting.Lock()
	defer l.limiting.Unlock()
	if !*faultLimits || slices.Equal(names, l.limited) {
		return
	}
	testenv.Eventually(l.t, "the jobs under limits are done", func() bool {
		return l.Count(l.t, `SELECT count(*) FROM every_job WHERE grp IS NOT NULL AND state <> 'done'`) == 0
	})
	l.limited = names
	for _, name := range l.queues() {
		for _, limit := range chaosLimits {
			var err error
			limit.Queue = name
			if slices.Contains(names, name) {
				err = jobs.SetLimit(l.t.Context(), l.Admin, limit)
			} else {
				_, err = jobs.RemoveLimit(l.t.Context(), l.Admin, limit)
			}
			require.NoError(l.t, err)
		}
	}
}

// fillLimits reaches every limit, of each queue that has them in turn.
func (l *load) fillLimits(ctx context.Context, n int, _ *rand.Rand) {
	l.limiting.Lock()
	defer l.limiting.Unlock()
	if len(l.limited) == 0 {
		return
	}
	var burst []jobs.Request
	var kinds, groups []string
	for i := range 6 {
		for _, kind := range []string{"capped", "step", "paced"} {
			// A later job has the higher priority, which an order must not heed.
			job := jobs.Request{Queue: l.queue, Kind: kind, Group: fmt.Sprint("group", i/4), Priority: int32(i % 2)}
			burst = append(burst, job)
			kinds = append(kinds, kind)
			groups = append(groups, job.Group)
		}
	}
	if l.limited[n%len(l.limited)] == l.adopted {
		l.insert(ctx, kinds, groups, privatePayload)
		return
	}
	ids, err := jobs.EnqueueAll(ctx, l.Admin, burst)
	l.note(l.queue, ids, err)
}
