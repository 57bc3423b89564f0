package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/converter"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

// A step is an activity as the web UI shows it.
type step struct {
	name, summary string
	result        string // Its JSON, or "failed: " and its message. It is empty while the step runs.
}

// steps lists those of a name in the queue's latest run.
func (s *site) steps(name string) (found []step) {
	s.t.Helper()
	text := converter.GetDefaultDataConverter()
	byEvent := map[int64]*step{0: {}}
	var all []*step
	for _, event := range s.history(queue.OrchestratorID(s.queue), "").GetEvents() {
		if scheduled := event.GetActivityTaskScheduledEventAttributes(); scheduled != nil {
			all = append(all, &step{name: scheduled.GetActivityType().GetName(), summary: text.ToString(event.GetUserMetadata().GetSummary())})
			byEvent[event.GetEventId()] = all[len(all)-1]
		}
		completed, failed := event.GetActivityTaskCompletedEventAttributes(), event.GetActivityTaskFailedEventAttributes()
		byEvent[completed.GetScheduledEventId()].result = strings.Join(text.ToStrings(completed.GetResult()), "")
		byEvent[failed.GetScheduledEventId()].result = "failed: " + failed.GetFailure().GetMessage()
	}
	for _, one := range all {
		if one.name == name {
			found = append(found, *one)
		}
	}
	return found
}

// awaitFetch waits until a FetchJobs is under way on a worker.
func (s *site) awaitFetch() {
	s.t.Helper()
	s.awaitHealthy()
	testenv.Eventually(s.t, "FetchJobs waits for jobs", func() bool {
		described, err := s.temporal.Client.DescribeWorkflow(s.t.Context(), queue.OrchestratorID(s.queue), "")
		require.NoError(s.t, err)
		pending := described.RawResponse.GetPendingActivities()
		return len(pending) == 1 && pending[0].GetActivityType().GetName() == "FetchJobs" && pending[0].GetLastStartedTime() != nil
	})
}

// awaitProcessed waits until n ProcessJobs have ended.
func (s *site) awaitProcessed(n int) (processed []step) {
	s.t.Helper()
	testenv.Eventually(s.t, fmt.Sprint(n, " ProcessJobs have ended"), func() bool {
		processed = s.steps("ProcessJob")
		return len(processed) >= n && !slices.ContainsFunc(processed, func(one step) bool { return one.result == "" })
	})
	return processed
}

func TestTheLoopRunsASlowJobAndShowsItsFailedAttempt(t *testing.T) {
	s := newSite(t)
	s.embed(s.config(), func(_ context.Context, job jobs.Job) error {
		time.Sleep(1100 * time.Millisecond)
		if job.Attempt == 1 {
			return jobs.RetryAfter(errors.New("cannot read "+testenv.Secret), time.Second)
		}
		return nil
	})
	s.awaitFetch()
	s.enqueue("summarise", 1)

	processed := s.awaitProcessed(2)
	assert.Equal(t, `"job 1, summarise"`, processed[0].summary)
	assert.Regexp(t, `^failed: job 1, summarise, failed after \d+ s with an error from the handler, and is retried in 1 s$`, processed[0].result)
	assert.Regexp(t, `"job 1, summarise, attempt 2, done in \d+ s"`, processed[1].result)
	s.awaitJobs(1, "state = 'done' AND attempts = 2")
	assert.True(t, slices.ContainsFunc(s.steps("FetchJobs"), func(fetch step) bool {
		return strings.HasPrefix(fetch.result, `{"jobs":[{"id":"1","kind":"summarise"`)
	}))
	history := s.history(queue.OrchestratorID(s.queue), "").String()
	assert.NotContains(t, history, testenv.Secret)
	assert.NotContains(t, history, "4111-secret")
}

func TestDispatchChoosesThePath(t *testing.T) {
	t.Parallel()
	for dispatch, want := range map[string]int{"auto": 0, "direct": 0, "temporal": 30} {
		t.Run(dispatch, func(t *testing.T) {
			s := newSite(t)
			s.startWorker("CANARYQ_DISPATCH", dispatch)
			s.awaitFetch()
			s.enqueue("mail", 30)
			s.awaitDoneOnce(30)
			assert.Len(t, s.awaitProcessed(want), want)
		})
	}
}

func TestFetchJobsSaysHowManyRanDirectly(t *testing.T) {
	s := newSite(t)
	// A worker's stop ends its fetch, as two minutes would.
	for _, jobs := range []int{0, 50, 0} {
		stop := s.embed(s.config(), nil)
		s.awaitFetch()
		s.enqueue("mail", jobs)
		s.awaitJobs(0, "state IN ('ready', 'running')")
		testenv.Eventually(t, "the totals have them", func() bool {
			return s.Count(t, `SELECT coalesce(sum(direct), 0) FROM canaryq.totals`) == len(s.deliveries())
		})
		stop()
	}
	direct := 0
	for _, fetch := range s.steps("FetchJobs") {
		if fetch.result != "" {
			direct += decode[activities.FetchJobsResult](t, strings.NewReader(fetch.result)).Direct
		}
	}
	assert.Equal(t, 50, direct)
}

func TestAJobOfTheLoopOutlivesARollOverAndTheLossOfTemporal(t *testing.T) {
	s := newSite(t)
	link := newLink(t, s.temporal.Address)
	settings := s.config()
	settings.Dispatch = "temporal"
	hanging, release := hang(t)
	direct := s.temporal
	s.temporal = &testenv.TemporalServer{Address: link.Listen}
	s.embed(settings, func(ctx context.Context, job jobs.Job) error {
		if job.Kind == "long" {
			return errors.Join(hanging(ctx, job), ctx.Err())
		}
		return nil
	})
	s.temporal = direct
	s.awaitFetch()
	s.enqueue("long", 1)
	s.awaitDeliveries(1)
	testenv.Eventually(t, "it is a ProcessJob", func() bool { return len(s.steps("ProcessJob")) == 1 })
	s.rollOver()

	link.cut()
	s.enqueue("mail", 1)
	s.awaitJobs(1, "state = 'done'")
	link.mend()
	s.rollOver()
	s.awaitState(queue.Working)
	release()
	assert.Contains(t, s.awaitProcessed(1)[0].result, "job 1, long, done in")
	s.awaitDoneOnce(2)
}
