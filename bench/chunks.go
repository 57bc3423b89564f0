package main

import (
	"bufio"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/canaryq/canaryq/bench/workload"
)

// chunkToReader times each chunk from jobs.Stream in a worker, through `canaryq serve`, to a reader of server-sent events.
func (l *lab) chunkToReader() {
	const target = 100 * time.Millisecond
	paces := []workload.Run{{Chunks: 400, PauseMS: 10}, {Chunks: 40, PauseMS: 170}}
	s := durableCanaryq()
	d, p := l.warmWorker(s, len(paces))
	defer d.drop()
	url, stop := d.user(d.workerURL()).serve()
	defer stop()
	for i, run := range paces {
		run.N, run.Signal = i+1, true // It waits for its reader.
		d.enqueueRuns(1, run)
		d.awaitCount(`SELECT count(*) FROM canaryq.jobs WHERE state = 'waiting'`, 1)
		delays := d.readChunks(url, d.suspended()[0])
		if len(delays) != run.Chunks {
			panic(fmt.Sprintf("of %d chunks, %d arrived", run.Chunks, len(delays)))
		}
		slow := percentile(delays, 99)
		l.judge(slow < target, "Chunks that are %d ms apart reach a reader in %.0f ms at the median, and %.0f ms at p99; the target is p99 under %s",
			run.PauseMS, milliseconds(percentile(delays, 50)), milliseconds(slow), target)
	}
	d.finish(s.system, p, 0, len(paces)+1)
}

// readChunks opens a job's stream, signals the job, and returns each chunk's age on arrival.
func (d *database) readChunks(url, id string) (delays []time.Duration) {
	request := must(http.NewRequestWithContext(d.ctx, http.MethodGet, url+"/v1/jobs/"+id+"/stream", nil))
	request.Header.Set("Authorization", "Bearer "+adminToken)
	reply := must(http.DefaultTransport.RoundTrip(request))
	defer reply.Body.Close()
	expect("the stream", reply.Status, "200")
	d.signal(id)

	var event string
	var last int64
	lines := bufio.NewScanner(reply.Body)
	for lines.Scan() {
		field, value, _ := strings.Cut(lines.Text(), ": ")
		switch {
		case field == "event":
			event = value
		case field == "data" && event == "chunk":
			sent := must(strconv.ParseInt(value, 10, 64))
			if sent <= last {
				panic("a chunk came twice, or out of order")
			}
			last = sent
			delays = append(delays, time.Since(time.Unix(0, sent)))
		}
	}
	check(lines.Err())
	return delays
}
