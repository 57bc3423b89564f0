package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
)

var (
	faultCount = flag.Int("faults", 1, "how many faults TestNothingIsLostWhateverIsKilled injects, in rounds of one of each kind")
	faultSeed  = flag.Uint64("seed", 1, "its seed")
	outageFor  = flag.Duration("outage", 0, "how long its first outage of Temporal lasts, if longer than a few seconds")
)

const (
	chaosWorkers = 3
	chaosSlots   = 10
	chaosLease   = 3 * time.Second
	chaosGrace   = 2 * time.Second
)

// chaos is real worker processes under load, each with its own proxy to PostgreSQL.
type chaos struct {
	*site
	*load
	random  *rand.Rand
	cluster *testenv.Cluster
	workers [chaosWorkers]*testenv.Process
	proxies [chaosWorkers]*toxiproxy.Proxy
	outages int
	metrics string // Of worker 0, which is never killed.
}

func (c *chaos) launch(i int) {
	address := "off"
	if i == 0 {
		address = c.metrics
	}
	c.workers[i] = c.startWorker("CANARYQ_HTTP_ADDRESS", address, "CANARYQ_HANDLER_URL", c.env["CANARYQ_HANDLER_URL"]+"?worker="+strconv.Itoa(i),
		"CANARYQ_DATABASE_URL", strings.Replace(c.URL(c.role), c.cluster.Address(), c.proxies[i].Listen, 1))
}

// It runs alone, as a starved worker would lose leases with no fault to blame.
func TestNothingIsLostWhateverIsKilled(t *testing.T) {
	c := &chaos{random: rand.New(rand.NewPCG(*faultSeed, 0)), cluster: testenv.NewCluster(t), metrics: testenv.FreeAddress(t)}
	c.site = siteOn(t, c.cluster.NewDatabase(t), testenv.NewTemporal(t))
	c.load = newLoad(c.site)
	c.env = c.with("CANARYQ_LEASE", chaosLease.String(), "CANARYQ_CONCURRENCY", strconv.Itoa(chaosSlots), "CANARYQ_STALL_AFTER", chaosGrace.String(), "CANARYQ_MAX_ATTEMPTS", "100")
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	for i := range chaosWorkers {
		c.proxies[i] = toxiproxy.NewProxy(server, fmt.Sprint("worker", i), testenv.FreeAddress(t), c.cluster.Address())
		require.NoError(t, c.proxies[i].Start())
		t.Cleanup(c.proxies[i].Stop)
		c.launch(i)
	}
	c.awaitState(queue.Idle)
	rest := footprintAt(t, c.metrics)

	stopProducing, stopGraphs := c.produce(*faultSeed), c.produceGraphs(*faultSeed)
	stopLimited := c.produceLimited()
	var struck []strike
	for len(struck) < *faultCount {
		for _, i := range c.random.Perm(len(faultKinds)) {
			c.awaitProgress()
			began := time.Now()
			faultKinds[i].strike(c, c.random.IntN(chaosWorkers))
			struck = append(struck, strike{fault: faultKinds[i], began: began, healed: time.Now()})
		}
	}
	committed := stopProducing()
	stopGraphs()
	stopLimited()

	c.checkGraphs()
	c.awaitJobs(0, "state IN ('scheduled', 'ready', 'running')")
	assert.Equal(t, len(committed), c.Count(t, `SELECT count(*) FROM canaryq.jobs WHERE id = ANY ($1::text[]::bigint[]) AND state IN ('done', 'dead')`, committed))
	assert.Zero(t, c.Count(t, `SELECT count(*) FROM canaryq.jobs WHERE state = 'done' AND id NOT IN (SELECT unnest($1::text[]::bigint[]))`, c.succeeded()))
	// A worker that thaws can send an old request after the rightful one, which then looks superseded. That one began after the last claim.
	assert.Zero(t, c.jobs(`substring(errors::text FROM 'superseded ([0-9]+)')::bigint < extract(epoch FROM started_at) * 1e6`), "a worker that had lost its lease recorded an outcome")
	assert.Zero(t, c.jobs(`(state = 'dead') <> (payload = '`+string(badPayload)+`') AND strpos(concat(errors), 'superseded') = 0`))
	c.checkLimits()
	repeats := c.blame(struck)

	c.awaitStatus("idle with no incident", func(status starter.Status) bool { return status.State == queue.Idle && status.Incident == nil })
	testenv.Eventually(t, "every incident is closed", func() bool {
		incidents, err := c.controls.Incidents(t.Context(), 1000)
		return err == nil && !slices.ContainsFunc(incidents, func(i starter.Incident) bool { return i.ResolvedAt.IsZero() })
	})
	c.checkAlerts(struck)
	c.enqueue("brief", 1)
	c.awaitJobs(0, "state IN ('ready', 'running')")
	testenv.Eventually(t, "no goroutine is left over", func() bool { return footprintAt(t, c.metrics).leaksNothingSince(rest) })
	t.Logf("%d faults, %d jobs, %d repeats, %d stale replies, %d alerts; %+v before and %+v after",
		len(struck), len(committed), repeats, c.superseded(), len(c.received()), rest, footprintAt(t, c.metrics))
}

type strike struct {
	fault
	began, healed time.Time
}

// blame holds that each repeat's earlier run was in flight at a fault, and that
// no fault has more repeats than its workers can have had in flight.
func (c *chaos) blame(struck []strike) (repeats int) {
	// A slot's last outcome may still be unwritten while it runs the next job.
	room := make([]int, len(struck))
	for i, s := range struck {
		room[i] = s.workers * 2 * chaosSlots
	}
	for _, run := range c.repeated() {
		repeats++
		blamed := -1
		for i, s := range struck {
			if blamed < 0 && room[i] > 0 && run.began.Before(s.healed.Add(time.Second)) && run.ended.Add(time.Second).After(s.began) {
				blamed = i
			}
		}
		if assert.GreaterOrEqual(c.t, blamed, 0, "job %s ran again, with no fault to blame for its run at %s", run.job, run.began.Format(time.StampMilli)) {
			room[blamed]--
		}
	}
	return repeats
}
