package store_test

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	ownjobs "github.com/canaryq/canaryq/internal/store/own"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/jobs"
)

var histories = flag.Int("histories", 12, "how many random histories to play against the model")

const (
	tick = 5 * time.Minute
	// unserved has no worker until a history has ended.
	unserved = "unserved"
)

func TestHistoriesEndAsTheModelSays(t *testing.T) {
	t.Parallel()
	shared := setup(t, own)
	for seed := range *histories {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			h := newHistory(t, shared, seed)
			actions := []func(){
				h.enqueueOne, h.enqueueOne, h.enqueueOne, h.enqueueOne, h.enqueueMany, h.loadFile, h.work, h.work, h.work,
				h.endAttempt, h.endAttempt, h.endAttempt, h.upkeep, h.passTime, h.cancelOne, h.retryOne, h.signalOne,
			}
			for range 70 {
				pick(h.random, actions...)()
				h.compare()
			}
			h.drain()
		})
	}
}

// A history does each thing to both the model and PostgreSQL.
type history struct {
	*fixture
	model    model
	random   *rand.Rand
	tables   map[string]*ownjobs.Table
	attempts map[*modelJob]store.Claimed
	requests int
	parents  int // How many the requests have named.
	file     pgx.Tx
	lines    []request
	// These make a history dwell on some of the rules.
	uniqueKeys, debounceKeys, sequenceKeys []string
}

func newHistory(t *testing.T, shared *fixture, seed int) *history {
	f := *shared
	f.t = t
	h := &history{
		fixture: &f, random: rand.New(rand.NewPCG(uint64(seed), 0)), attempts: map[*modelJob]store.Claimed{},
		model:        model{now: 1, ordered: seed%2 == 1},
		tables:       map[string]*ownjobs.Table{queueName: ownjobs.New(f.db, queueName), unserved: ownjobs.New(f.db, unserved)},
		uniqueKeys:   [][]string{nil, {"u"}, {"u", "v"}}[seed%3],
		debounceKeys: [][]string{{"d", "d"}, {"d", "e"}, nil}[seed%3],
		sequenceKeys: [][]string{{""}, {"s"}, {"s", "s", "t", ""}, {"s", "t"}}[seed/2%4],
	}
	h.sql(`DELETE FROM {table} WHERE id <> 0; DELETE FROM canaryq.dependencies; DELETE FROM canaryq.limits`)
	if h.model.ordered {
		h.sql(`SELECT canaryq.set_limit(name, ordered => true) FROM unnest('{q,unserved}'::text[]) name`)
	}
	t.Cleanup(func() {
		if h.file != nil {
			require.NoError(t, h.file.Rollback(context.Background()))
		}
	})
	return h
}

func pick[T any](random *rand.Rand, among ...T) T { return among[random.IntN(len(among))] }

// recent picks one of the last few jobs that are such, if there is one.
func (h *history) recent(such func(*modelJob) bool) *modelJob {
	found := xslices.Filter(h.model.jobs, such)
	if len(found) == 0 {
		return nil
	}
	return pick(h.random, found[max(len(found)-6, 0):]...)
}

func (h *history) newRequest() request {
	h.requests++
	r := request{
		number: h.requests, queue: pick(h.random, queueName, queueName, queueName, queueName, unserved), group: pick(h.random, "a", "a", "b"),
		due: h.model.now + pick(h.random, 0, 0, 0, 0, 1, 2, 5), expires: pick(h.random, 0, 0, 0, h.model.now+1, h.model.now+2),
	}
	switch key := pick(h.random, slices.Concat(h.uniqueKeys, h.debounceKeys, []string{""})...); {
	case slices.Contains(h.uniqueKeys, key):
		r.uniqueKey = key
	case key != "":
		r.debounceKey, r.debounceMax = key, pick(h.random, 0, 0, 1)
	}
	if r.debounceKey == "" {
		r.sequenceKey = pick(h.random, h.sequenceKeys...)
	}
	for range pick(h.random, 0, 0, 0, 1, 1, 2) {
		parent := h.recent(func(j *modelJob) bool { return !j.failed() && !slices.Contains(r.after, j) })
		if parent != nil {
			r.after = append(r.after, parent)
		}
	}
	h.parents += len(r.after)
	return r
}

func (h *history) encode(requests ...request) string {
	type line struct {
		Kind        string     `json:"kind"`
		Payload     int        `json:"payload"`
		Queue       string     `json:"queue"`
		Group       string     `json:"group_key"`
		UniqueKey   string     `json:"unique_key,omitempty"`
		DebounceKey string     `json:"debounce_key,omitempty"`
		DebounceMax string     `json:"debounce_max,omitempty"`
		SequenceKey string     `json:"sequence_key,omitempty"`
		After       []int      `json:"after,omitempty"`
		RunAt       *time.Time `json:"run_at,omitempty"`
		ExpiresAt   *time.Time `json:"expires_at,omitempty"`
	}
	now := time.Now()
	ahead := func(ticks int) *time.Time {
		if ticks <= h.model.now {
			return nil
		}
		return new(now.Add(time.Duration(ticks-h.model.now) * tick))
	}
	encoded, err := json.Marshal(xslices.Map(requests, func(r request) line {
		l := line{Kind: "k", Payload: r.number, Queue: r.queue, Group: r.group, UniqueKey: r.uniqueKey, DebounceKey: r.debounceKey,
			SequenceKey: r.sequenceKey,
			After:       xslices.Map(r.after, func(j *modelJob) int { return j.id }), RunAt: ahead(r.due), ExpiresAt: ahead(r.expires)}
		if l.ExpiresAt != nil { // It is before any run time of its tick.
			l.ExpiresAt = new(l.ExpiresAt.Add(-time.Minute))
		}
		if r.debounceMax > 0 {
			l.DebounceMax = (time.Duration(r.debounceMax) * tick).String()
		}
		return l
	}))
	require.NoError(h.t, err)
	h.t.Logf("tick %d: %s", h.model.now, encoded)
	return string(encoded)
}

// added gives the model requests that PostgreSQL has taken, in the order of their keys, and learns the new jobs' ids.
func (h *history) added(requests ...request) (last *modelJob) {
	slices.SortStableFunc(requests, func(a, b request) int { return cmp.Compare(cmp.Or(a.uniqueKey, "~"), cmp.Or(b.uniqueKey, "~")) })
	for _, r := range requests {
		last = h.model.enqueue(r)
	}
	inOrder := slices.SortedFunc(slices.Values(h.model.jobs), byPlace)
	latest := map[string]int{}
	for _, j := range inOrder {
		if j.id == 0 {
			j.id = h.Count(h.t, `SELECT coalesce(max(id), 0) FROM canaryq.jobs WHERE payload = to_jsonb($1::integer)`, j.number)
			require.NotZero(h.t, j.id, "request %d is lost", j.number)
		}
		if j.sequenceKey != "" {
			require.Greater(h.t, j.id, latest[j.queue+j.sequenceKey], "request %d is out of its sequence", j.number)
			latest[j.queue+j.sequenceKey] = j.id
		}
	}
	slices.SortFunc(h.model.jobs, byPlace)
	return last
}

func (h *history) enqueueOne() {
	r := h.newRequest()
	var requests []jobs.Request
	require.NoError(h.t, json.Unmarshal([]byte(h.encode(r)), &requests))
	id, err := jobs.Enqueue(h.t.Context(), h.Admin, requests[0])
	require.NoError(h.t, err)
	require.Equal(h.t, strconv.Itoa(h.added(r).id), id)
}

func (h *history) enqueueMany() {
	requests := []request{h.newRequest(), h.newRequest(), h.newRequest()}
	h.Exec(h.t, `SELECT canaryq.`+pick(h.random, "enqueue_many", "enqueue_all")+`($1)`, h.encode(requests...))
	h.added(requests...)
}

// loadFile begins a load, or ends it. Its lines have their ids from the beginning, and take their keys at the end.
func (h *history) loadFile() {
	ctx := h.t.Context()
	if h.file != nil {
		h.t.Log("the file is loaded")
		_, err := h.file.Exec(ctx, `SELECT canaryq.enqueue_staged()`)
		require.NoError(h.t, cmp.Or(err, h.file.Commit(ctx)))
		h.file = nil
		h.added(h.lines...)
		return
	}
	h.t.Log("a file begins to load")
	hasKey := func(r request) bool { return r.uniqueKey+r.debounceKey+r.sequenceKey != "" }
	h.lines = xslices.Filter([]request{h.newRequest(), h.newRequest()}, hasKey)
	var err error
	h.file, err = h.Admin.Begin(ctx)
	require.NoError(h.t, err)
	_, err = h.file.Exec(ctx, `SELECT canaryq.stage_jobs($1)`, h.encode(h.lines...))
	require.NoError(h.t, err)
}

// passTime moves every stored time back, which it cannot do for a file that is loading.
func (h *history) passTime() {
	if h.file != nil {
		h.loadFile()
	}
	h.model.now++
	h.t.Logf("it is tick %d", h.model.now)
	h.sql(`UPDATE {table} SET ` + testenv.Scalar[string](h.t, h.Database, `
		SELECT string_agg(format('%1$I = %1$I - %2$L::interval', attname, $1::text), ', ') FROM pg_attribute
		WHERE attrelid = 'canaryq.jobs'::regclass AND atttypid = 'timestamptz'::regtype`, tick.String()))
}

func (h *history) upkeep() {
	h.t.Log("upkeep")
	require.NoError(h.t, h.tables[queueName].Promote(h.t.Context()))
	h.model.settle()
}

func (h *history) work() { h.workOn(queueName) }

func (h *history) workOn(queue string) {
	require.NoError(h.t, h.tables[queue].Promote(h.t.Context()))
	h.model.settle()
	h.compare()
	claimed, _ := h.take(h.tables[queue], store.ClaimRequest{Limit: 1000, Lease: 1000 * tick})
	started := h.model.claim(queue)
	ids := xslices.Map(claimed, func(c store.Claimed) string { return c.Job.ID })
	h.t.Logf("%s starts %v", queue, ids)
	require.ElementsMatch(h.t, xslices.Map(started, func(j *modelJob) string { return strconv.Itoa(j.id) }), ids, "the jobs that start")
	for _, j := range started {
		h.attempts[j] = claimed[slices.Index(ids, strconv.Itoa(j.id))]
	}
}

func (h *history) endAttempt() {
	j := h.recent(func(j *modelJob) bool { return j.handled })
	if j != nil {
		h.end(j, pick(h.random, succeeds, succeeds, dies, dies, fails, snoozes, suspends, suspends, givenBack, givenBack), h.random.IntN(2))
	}
}

func outcomeOf(attempt store.Claimed, how ending, delay time.Duration) store.Outcome {
	outcome := store.Outcome{Lease: attempt.Lease(), Row: attempt.Row, Delay: delay, Error: "it broke"}
	outcome.Ending = map[ending]store.Ending{
		succeeds: store.Done, dies: store.Dead, fails: store.Retry, snoozes: store.Released, givenBack: store.Released,
		suspends: store.Suspended,
	}[how]
	if how == suspends {
		outcome.Delay, outcome.Why = store.InPlace, "suspended"
	}
	if how == givenBack {
		outcome.Delay, outcome.NeverBegan = store.InPlace, attempt.First
	}
	return outcome
}

func (h *history) end(j *modelJob, how ending, delay int) {
	h.t.Logf("job %d %s, with a delay of %d", j.id, how, delay)
	if how == suspends && j.state == jobs.Running {
		h.await(j)
	}
	outcome := outcomeOf(h.attempts[j], how, time.Duration(delay)*tick)
	require.Nil(h.t, h.tables[j.queue].Finish(h.t.Context(), []store.Outcome{outcome})[0].Failure)
	h.model.end(j, how, delay)
}

func waitName(j *modelJob) string { return fmt.Sprint(j.number, "-", j.run.waits) }

// await does as a handler would: it comes back to the wait that is open, and begins another if that is over.
func (h *history) await(j *modelJob) {
	ask := func() string {
		return h.delivery(h.attempts[j]).await(jobctx.Wait{Name: waitName(j), For: jobctx.ForSignal, Subject: waitName(j)})
	}
	if j.run.signalled {
		require.NotEmpty(h.t, ask(), "the signal is lost")
		j.run.open, j.run.signalled = false, false
	}
	if !j.run.open {
		j.run.waits++
		j.run.open = true
	}
	require.Empty(h.t, ask())
}

func (h *history) signalOne() {
	j := h.recent((*modelJob).suspended)
	if j != nil {
		h.wake(j)
	}
}

func (h *history) wake(j *modelJob) {
	h.t.Logf("job %d gets its signal", j.id)
	h.signal(strconv.Itoa(j.id), waitName(j), `null`)
	j.run.signalled = true
}

func (h *history) repair(repair admin.Repair, j *modelJob) {
	h.t.Logf("%s job %d", repair.Verb, j.id)
	records, err := admin.OpenRecords(h.t.Context(), h.db, j.queue)
	require.NoError(h.t, err)
	_, err = records.Repair(h.t.Context(), repair, admin.Filter{IDs: []string{strconv.Itoa(j.id)}})
	require.NoError(h.t, err)
	h.upkeep()
}

// cancelOne does so as an operator, or as a producer, which leaves the dependants to a worker.
func (h *history) cancelOne() {
	j := h.recent(pick(h.random, (*modelJob).unfinished, func(j *modelJob) bool { return j.state == jobs.Running }))
	if j == nil {
		return
	}
	h.model.cancel(j)
	if pick(h.random, true, false) {
		h.repair(admin.Cancel, j)
		return
	}
	h.t.Logf("a producer cancels job %d", j.id)
	h.Exec(h.t, `SELECT canaryq.cancel($1)`, j.id)
}

func (h *history) retryOne() {
	h.upkeep()
	j := h.recent(func(j *modelJob) bool { return j.failed() || j.state == queued && j.due > h.model.now })
	if j == nil {
		return
	}
	wereFinished := xslices.Filter(h.model.jobs, (*modelJob).failed)
	h.model.retry(j)
	h.repair(admin.Retry, j)
	// No rule says which of the dependants that come back together keeps their key.
	for _, other := range wereFinished {
		if other != j {
			other.uniqueKey = testenv.Scalar[string](h.t, h.Database, `SELECT coalesce(unique_key, '') FROM canaryq.jobs WHERE id = $1`, other.id)
		}
	}
}

func (h *history) compare() {
	var want []string
	for _, j := range h.model.jobs {
		due := ""
		if j.state == queued {
			due = fmt.Sprint(" at ", j.due)
		}
		want = append(want, fmt.Sprintf("job %d (%s%s) has request %d and is %s%s", j.id, j.uniqueKey, j.debounceKey, j.number, j.state, due))
	}
	got := testenv.Scalar[[]string](h.t, h.Database, `SELECT ARRAY(
		SELECT format('job %s (%s%s) has request %s and is %s', id, unique_key, debounce_key, payload,
			CASE WHEN state IN ('scheduled', 'ready') THEN 'queued at ' || $1 + round(extract(epoch FROM run_at - now()) / $2) ELSE state END)
		FROM canaryq.jobs WHERE id <> 0 ORDER BY id)`, h.model.now, tick.Seconds())
	require.Equal(h.t, strings.Join(want, "\n"), strings.Join(got, "\n"))
	require.LessOrEqual(h.t, h.Count(h.t, `SELECT count(*) FROM canaryq.dependencies`), h.requests+h.parents, "rows of dependencies")
}

// drain holds that nothing is deadlocked: given time and handlers that succeed, every job ends.
func (h *history) drain() {
	for range 6 {
		h.passTime()
	}
	for _, j := range xslices.Filter(h.model.jobs, (*modelJob).suspended) {
		h.wake(j)
	}
	for idle := false; !idle; {
		h.workOn(queueName)
		h.workOn(unserved)
		running := xslices.Filter(h.model.jobs, func(j *modelJob) bool { return j.handled })
		for _, j := range running {
			h.end(j, succeeds, 0)
		}
		idle = len(running) == 0
	}
	h.compare()
	require.Zero(h.t, h.count(`finished_at IS NULL AND id <> 0`), "jobs that wait for ever")
}
