package main

import (
	"fmt"
	"net/url"
	"strings"
	"time"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	"github.com/jackc/pgx/v5"
	"github.com/rs/zerolog"
)

// distance drains through a proxy that delays PostgreSQL's replies. Twice the slots for each
// round trip is the most that the bound on repeats after a crash allows.
func (l *lab) distance() {
	for _, c := range []struct{ delayMS, jobs int }{{0, 100_000}, {2, 100_000}, {20, 40_000}} {
		d := l.loaded(canaryq(), c.jobs, noOp)
		address := must(url.Parse(d.workerURL()))
		proxy := toxiproxy.NewProxy(toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop()), "link", "127.0.0.1:0", address.Host)
		check(proxy.Start())
		must(proxy.Toxics.AddToxicJson(strings.NewReader(fmt.Sprintf(`{"type": "latency", "attributes": {"latency": %d}}`, c.delayMS))))
		address.Host = proxy.Listen
		trip := d.roundTrip(address.String())
		rate := d.drain(canaryq("CANARYQ_DATABASE_URL="+address.String()), c.jobs, defaultSlots).rate
		l.note("With %d ms to the database (a ping takes %.1f): %.0f jobs/s on 100 slots, or %.0f for each round trip, of at most %d",
			c.delayMS, milliseconds(trip), rate, rate*trip.Seconds(), 2*defaultSlots)
		proxy.Stop()
		d.drop()
	}
}

func (d *database) roundTrip(url string) time.Duration {
	conn := must(pgx.Connect(d.ctx, url))
	defer conn.Close(d.ctx)
	trips := make([]time.Duration, 21)
	for i := range trips {
		began := time.Now()
		check(conn.Ping(d.ctx))
		trips[i] = time.Since(began)
	}
	return percentile(trips, 50)
}
