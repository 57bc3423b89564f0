package record

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var (
	mail   = alert.Subject{Queue: "mail"}
	blind  = queue.Verdict{State: queue.Blind, Cause: queue.JobsHidden}
	denied = queue.Verdict{State: queue.Denied, Cause: queue.LoginRefused}
)

func newStore(t *testing.T) (Store, *testenv.Database) {
	t.Helper()
	t.Parallel()
	database := testenv.NewMigrated(t)
	db, err := store.Open(t.Context(), database.AdminURL)
	require.NoError(t, err)
	t.Cleanup(db.Close)
	return Store{DB: db}, database
}

func update(t *testing.T, s Store, known alert.Record, change func(*alert.Record)) alert.Record {
	t.Helper()
	known.Subject = mail
	changed, err := s.Update(t.Context(), known, change)
	assert.NoError(t, err)
	return changed
}

func TestWorkersThatRaceOpenOneIncidentAndBeginEachMessageOnce(t *testing.T) {
	s, _ := newStore(t)
	policy := alert.Policy{Tiers: []alert.Tier{{Channels: []alert.Name{alert.Log}}}}
	var begun atomic.Int32
	var workers sync.WaitGroup
	for n := range 8 {
		workers.Go(func() {
			var began bool
			update(t, s, alert.Record{}, func(r *alert.Record) {
				now := time.Now()
				if r.Open() == nil {
					r.Trouble([]queue.Verdict{blind, denied}[n%2], now)
				}
				plan := r.Open().Plan(policy, now)
				began = !plan[0].At.After(now)
				if began {
					r.Open().Begin("mail", plan[0], now)
				}
			})
			if began {
				begun.Add(1)
			}
		})
	}
	workers.Wait()
	entries, err := s.List(t.Context(), Filter{Limit: 10})
	require.NoError(t, err)
	assert.Len(t, entries, 1)
	assert.EqualValues(t, 1, begun.Load())
}

func TestTheRecordHasEveryCauseThoughACopyHasOnlyTheLatestOfEach(t *testing.T) {
	s, _ := newStore(t)
	for _, verdict := range []queue.Verdict{blind, denied, blind, blind} {
		update(t, s, alert.Record{}, func(r *alert.Record) { r.Trouble(verdict, time.Now()) })
	}
	update(t, s, alert.Record{}, func(r *alert.Record) { r.Open().Acknowledge("Kim", time.Now()) })
	ended := update(t, s, alert.Record{}, func(r *alert.Record) { r.Stop(time.Now()) })
	assert.Len(t, ended.Latest().Account("mail").Causes, 2)

	entries, err := s.List(t.Context(), Filter{Queue: "mail", Limit: 10})
	require.NoError(t, err)
	account := entries[0].Account("mail")
	var causes []queue.Cause
	for _, had := range account.Causes {
		causes = append(causes, had.Cause)
	}
	assert.Equal(t, []queue.Cause{queue.JobsHidden, queue.LoginRefused, queue.JobsHidden}, causes)
	assert.Equal(t, "Kim", account.AckedBy)
	assert.Equal(t, queue.ResolutionStopped, account.Resolution)
}

// switched is a store that a test can take away.
type switched struct {
	Store
	down *atomic.Bool
}

func (s switched) Update(ctx context.Context, known alert.Record, change func(*alert.Record)) (alert.Record, error) {
	if s.down.Load() {
		return known, context.DeadlineExceeded
	}
	return s.Store.Update(ctx, known, change)
}

func newKeeper(t *testing.T, s alert.Store, url string) *alert.Keeper {
	t.Helper()
	quiet := slog.New(slog.DiscardHandler)
	channels, err := alert.New(alert.Config{WebhookURL: url}, quiet)
	require.NoError(t, err)
	return &alert.Keeper{Subject: mail, Store: s, Channels: channels, Logger: quiet, Attempted: func(alert.Name, bool) {}}
}

// settle repeats an update that a busy machine kept from being stored in time.
func settle(t *testing.T, k *alert.Keeper, other alert.Record, change func(*alert.Record)) (record alert.Record) {
	t.Helper()
	testenv.Eventually(t, "it is stored", func() (stored bool) {
		record, stored = k.Update(t.Context(), other, change)
		return stored
	})
	return record
}

func TestWhatWasSentDuringAnOutageIsRecordedAfterwards(t *testing.T) {
	s, _ := newStore(t)
	var sent atomic.Int32
	hook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { sent.Add(1) }))
	defer hook.Close()
	var down atomic.Bool
	down.Store(true)
	cutOff := newKeeper(t, switched{s, &down}, hook.URL)
	opened, stored := cutOff.Update(t.Context(), alert.Record{}, func(r *alert.Record) { r.Trouble(denied, time.Now()) })
	require.False(t, stored)
	_, _, err := cutOff.Send(t.Context(), *opened.Open(), alert.Webhook, time.Now())
	require.NoError(t, err)

	down.Store(false)
	settle(t, cutOff, alert.Record{}, func(*alert.Record) {})
	successor := newKeeper(t, s, hook.URL)
	known := settle(t, successor, alert.Record{}, func(r *alert.Record) { r.Trouble(denied, time.Now()) })
	_, _, err = successor.Send(t.Context(), *opened.Open(), alert.Webhook, time.Now())
	require.NoError(t, err)
	assert.Equal(t, opened.Open().Key, known.Open().Key)
	assert.EqualValues(t, 1, sent.Load())
}

func TestAnAlertIsRecordedEvenIfItsResolutionWasSentBeforeTheOutageEnded(t *testing.T) {
	s, _ := newStore(t)
	hook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer hook.Close()
	var down atomic.Bool
	down.Store(true)
	cutOff := newKeeper(t, switched{s, &down}, hook.URL)
	for _, change := range []func(*alert.Record){
		func(r *alert.Record) { r.Trouble(denied, time.Now()) }, func(r *alert.Record) { r.Stop(time.Now()) },
	} {
		known, _ := cutOff.Update(t.Context(), alert.Record{}, change)
		_, _, err := cutOff.Send(t.Context(), known.Latest(), alert.Webhook, time.Now())
		require.NoError(t, err)
	}

	down.Store(false)
	settle(t, cutOff, alert.Record{}, func(*alert.Record) {})
	entries, err := s.List(t.Context(), Filter{Limit: 1})
	require.NoError(t, err)
	var reasons []alert.Reason
	for _, told := range entries[0].Account(mail.Queue).Told {
		reasons = append(reasons, told.Reason)
	}
	assert.Equal(t, []alert.Reason{alert.ReasonAlert, alert.ReasonResolution}, reasons)
}

func TestAStaleCopyNeitherReopensItsIncidentNorEndsTheNext(t *testing.T) {
	s, _ := newStore(t)
	k := newKeeper(t, s, "http://127.0.0.1:1")
	stale := settle(t, k, alert.Record{}, func(r *alert.Record) { r.Trouble(blind, time.Now()) })
	settle(t, k, alert.Record{}, func(r *alert.Record) { r.Stop(time.Now()) })
	next := settle(t, k, alert.Record{}, func(r *alert.Record) { r.Trouble(blind, time.Now()) })

	merged := settle(t, k, stale, func(*alert.Record) {})
	assert.Equal(t, next.Open().Key, merged.Open().Key)
	assert.Equal(t, queue.ResolutionStopped, merged.Find(stale.Open().Key).Resolution())
}

func TestOfTwoIncidentsThatWereOpenedApartTheEarlierStays(t *testing.T) {
	s, _ := newStore(t)
	k := newKeeper(t, s, "http://127.0.0.1:1")
	first := settle(t, k, alert.Record{}, func(r *alert.Record) { r.Trouble(blind, time.Now()) })
	var apart alert.Record
	apart.Trouble(denied, time.Now())
	merged := settle(t, k, apart, func(*alert.Record) {})
	assert.Equal(t, first.Open().Key, merged.Open().Key)
	assert.Contains(t, merged.Find(apart.Open().Key).Resolution(), first.Open().Key)
}

func TestIncidentsAreKeptForNinetyDays(t *testing.T) {
	s, database := newStore(t)
	for _, daysAgo := range []int{100, 91, 89, 1} {
		at := time.Now().AddDate(0, 0, -daysAgo)
		update(t, s, alert.Record{}, func(r *alert.Record) {
			r.Trouble(blind, at)
			r.Stop(at)
		})
	}
	require.NoError(t, s.Prune(t.Context()))
	assert.Equal(t, 2, database.Count(t, `SELECT count(*) FROM canaryq.incidents`))
	assert.Equal(t, 4, database.Count(t, `SELECT count(*) FROM canaryq.incident_events`))
}

// A worker may still hold a verdict from before the stop, when it hears that the stop has resolved the incident.
func TestNothingOpensAnIncidentWhileAStopThatWasAskedForStands(t *testing.T) {
	s, _ := newStore(t)
	trouble := func(r *alert.Record) { r.Trouble(blind, time.Now()) }
	first := update(t, s, alert.Record{}, trouble).Open().Key
	require.NoError(t, queues.AskToStop(t.Context(), s.DB, mail.Queue))
	update(t, s, alert.Record{}, func(r *alert.Record) { r.Stop(time.Now()) })
	assert.Equal(t, first, update(t, s, alert.Record{}, trouble).Latest().Key)

	warned, err := s.Update(t.Context(), alert.Record{Subject: alert.Subject{Queue: mail.Queue, Unattended: true}}, trouble)
	require.NoError(t, err)
	assert.NotNil(t, warned.Open(), "a stop that was forgotten is still warned of")

	require.NoError(t, queues.ClearStop(t.Context(), s.DB, mail.Queue, ""))
	require.NoError(t, queues.RecordStop(t.Context(), s.DB, mail.Queue, queue.Terminated, "a run"))
	assert.NotNil(t, update(t, s, alert.Record{}, trouble).Open(), "nobody asked for that stop")
}

func TestAChannelThatAWorkerLacksIsLeftToAnother(t *testing.T) {
	s, _ := newStore(t)
	hook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer hook.Close()
	with, without := newKeeper(t, s, hook.URL), newKeeper(t, s, "")
	incident := *settle(t, with, alert.Record{}, func(r *alert.Record) { r.Trouble(denied, time.Now()) }).Open()
	for _, reason := range []alert.Reason{alert.ReasonAlert, alert.ReasonResolution} {
		for _, k := range []*alert.Keeper{without, with} {
			known, _, err := k.Send(t.Context(), incident, alert.Webhook, time.Now())
			require.NoError(t, err)
			incident = *known.Find(incident.Key)
			assert.Equal(t, k == with, incident.Last(alert.EventMessage).Recipient.Reason == reason, reason)
		}
		incident.Resolve("It is over.", time.Now())
	}
}
