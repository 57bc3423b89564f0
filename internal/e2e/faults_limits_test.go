package e2e

import (
	"context"
	"flag"
	"fmt"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/jobs"
)

var faultLimits = flag.Bool("limits", true, "whether TestNothingIsLostWhateverIsKilled has groups and limits; without them, it tries the plain claim")

const chaosRate = 10

var chaosLimits = []jobs.Limit{
	{Kind: "capped", Concurrency: 3},
	{Kind: "capped", PerGroup: true, Concurrency: 2},
	{Kind: "step", Ordered: true},
	{Kind: "paced", Rate: jobs.Rate{Jobs: chaosRate, Per: time.Second}},
}

// A trigger notes each lease's start and end in the transaction that makes it, so a crash loses both or neither.
const noteLeasesSQL = `CREATE TABLE public.noted (job bigint, kind text, grp text, change integer, state text,
		began timestamptz DEFAULT now(), at timestamptz DEFAULT clock_timestamp());
	CREATE FUNCTION public.note() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
		INSERT INTO public.noted VALUES (NEW.id, NEW.kind, NEW.group_key, CASE NEW.state WHEN 'running' THEN 1 ELSE -1 END, NEW.state);
		RETURN NULL;
	END $$;
	CREATE TRIGGER note AFTER UPDATE ON canaryq.jobs FOR EACH ROW
	WHEN (NEW.group_key IS NOT NULL AND (OLD.state = 'running') <> (NEW.state = 'running')) EXECUTE FUNCTION public.note()`

// produceLimited sets the limits, and enqueues bursts that fill them until it is stopped.
func (c *chaos) produceLimited() (stop func()) {
	if !*faultLimits {
		return func() {}
	}
	c.sql(noteLeasesSQL)
	for _, limit := range chaosLimits {
		limit.Queue = c.queue
		require.NoError(c.t, jobs.SetLimit(c.t.Context(), c.Admin, limit))
	}
	var burst []jobs.Request
	for n := range 6 {
		for _, kind := range []string{"capped", "step", "paced"} {
			// A later job has the higher priority, which an order must not heed.
			burst = append(burst, jobs.Request{Queue: c.queue, Kind: kind, Group: fmt.Sprint("group", n/4), Priority: int32(n % 2)})
		}
	}
	producing, cancel := context.WithCancel(c.t.Context())
	var producer sync.WaitGroup
	producer.Go(func() {
		for wait.Sleep(producing, time.Second) {
			_, _ = jobs.EnqueueMany(context.WithoutCancel(producing), c.Admin, burst) // The database may be down.
		}
	})
	return func() { cancel(); producer.Wait() }
}

// checkLimits holds that each limit was reached and never passed, and that no order was broken.
func (c *chaos) checkLimits() {
	if !*faultLimits {
		return
	}
	most := func(kind, within string) int {
		return c.Count(c.t, `SELECT max(live) FROM (SELECT sum(change) OVER (PARTITION BY `+within+` ORDER BY at) AS live FROM noted WHERE kind = $1) leases`, kind)
	}
	assert.Equal(c.t, []int{3, 2, 1}, []int{most("capped", "kind"), most("capped", "grp"), most("step", "grp")}, "the most live leases")
	assert.Zero(c.t, c.Count(c.t, `SELECT count(*) FROM (SELECT job, max(job) OVER (PARTITION BY grp ORDER BY at) AS furthest FROM noted WHERE kind = 'step') runs
		WHERE job < furthest`), "a job ran after a later one of its group")
	// A claim reads the clock between its transaction's start and its note.
	busiest := c.Count(c.t, `SELECT max((SELECT count(*) FROM noted n WHERE kind = 'paced' AND change = 1 AND n.began >= first.began AND n.at < first.began + interval '1 s'))
		FROM noted first WHERE kind = 'paced' AND change = 1`)
	assert.LessOrEqual(c.t, busiest, chaosRate, "starts within a second")
	assert.Zero(c.t, c.jobs(`group_key IS NOT NULL AND state <> 'done'`))
	c.t.Logf("%d jobs ran under limits, at most %d in a second under the rate; %d of their leases were cut short",
		c.jobs(`group_key IS NOT NULL`), busiest, c.Count(c.t, `SELECT count(*) FROM noted WHERE change = -1 AND state <> 'done'`))
}
