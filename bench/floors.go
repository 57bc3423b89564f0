package main

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.temporal.io/sdk/client"
	sdkworker "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/internal/devstack"
	"github.com/canaryq/canaryq/jobs"
)

var floorsWanted = flag.String("floors", "", "measure only the rows of the case floors that match this regular expression")

// A payloadSize has SQL for a payload.
type payloadSize struct{ name, sql string }

var (
	smallPayload = payloadSize{"small", `jsonb_build_object('n', 12345)`}
	largePayload = payloadSize{"100 KB", `jsonb_build_object('n', 12345, 'lines', (
		SELECT jsonb_agg(jsonb_build_object('line', i, 'sku', md5(i::text), 'note', repeat('Ship it by Friday. ', 7))) FROM generate_series(1, 500) i))`}
)

// A handlerForm is one way to run jobs outside the worker, and the least that a program must do to use it.
type handlerForm struct {
	name         string
	small, large int // Jobs, for a few seconds of work.
	settings     []string
	bare         func(job jobs.Job, body []byte)
}

// floors sets each form of handler, and each layout of an adopted table, beside a bare loop. Each figure is one run on the default slots.
func (l *lab) floors() {
	url, stopEndpoint := l.startEndpoint()
	defer stopEndpoint()
	signed := l.httpForm(url)
	signed.name, signed.settings = "signed HTTP", append(signed.settings, "CANARYQ_HANDLER_SECRET=whsec_c2l4dGVlbiBieXRlcyBhbmQgc29tZSBtb3Jl")
	workflows, stopWorkflows := l.workflowForm()
	defer stopWorkflows()
	for _, form := range []handlerForm{l.httpForm(url), signed, l.commandForm(), workflows} {
		l.handlerFloor(form, smallPayload, form.small)
		l.handlerFloor(form, largePayload, form.large)
	}
	for _, layout := range layouts {
		l.adoptedFloor(layout, smallPayload, 50_000)
	}
	l.adoptedFloor(layouts[0], largePayload, 2000)
}

func floorIsWanted(name string) bool { return regexp.MustCompile(*floorsWanted).MatchString(name) }

// counting is a worker that only counts its jobs. With no handler among the settings, it does nothing else with them.
func counting(settings ...string) system { return canaryq(append(settings, "COUNT_ONLY=true")...) }

// handlerFloor has two floors. The worker must also claim and record each job on
// the same cores, so the one within reach is that of the bare loop and a no-op drain together.
func (l *lab) handlerFloor(form handlerForm, size payloadSize, n int) {
	name := form.name + " handler, " + size.name
	if !floorIsWanted(name) {
		return
	}
	// A drain of very few jobs would only time the worker's launch.
	noOps := n
	if size == smallPayload {
		noOps = max(n, 20_000)
	}
	job := jobs.Job{ID: "1", Queue: queueName, Kind: "work", Attempt: 1}
	check(l.admin.QueryRow(l.ctx, `SELECT `+size.sql+`::text`).Scan((*[]byte)(&job.Payload)))
	body := must(json.Marshal(job))

	noOp := l.drainBacklog(counting(), size, noOps)
	bare := rateOf(n, func() { form.bare(job, body) })
	rate, floor := l.drainBacklog(counting(form.settings...), size, n), 1/(1/noOp+1/bare)
	l.note("%s: %.0f jobs/s, %.0f%% of a floor of %.0f, which is a bare loop (%.0f) sharing the cores with a no-op drain (%.0f)",
		name, rate, 100*rate/floor, floor, bare, noOp)
}

func (l *lab) drainBacklog(s system, size payloadSize, n int) float64 {
	d := l.loaded(s, 0, noOp)
	defer d.drop()
	// A large payload is compressed once, and copied as it is stored.
	d.exec(`CREATE TABLE sample AS SELECT ` + size.sql + ` AS payload`)
	d.exec(`INSERT INTO canaryq.jobs (queue, kind, payload) SELECT $1, 'work', payload FROM sample, generate_series(1, $2::integer)`, queueName, n)
	d.exec("VACUUM ANALYZE")
	return d.drain(s, n, defaultSlots).rate
}

// rateOf calls do n times, as many at once as a worker has slots.
func rateOf(n int, do func()) float64 {
	var taken atomic.Int64
	var slots sync.WaitGroup
	began := time.Now()
	for range defaultSlots {
		slots.Go(func() {
			for taken.Add(1) <= int64(n) {
				do()
			}
		})
	}
	slots.Wait()
	return float64(n) / time.Since(began).Seconds()
}

// startEndpoint serves from a process of its own, so that the bare loop and the worker reach it alike.
func (l *lab) startEndpoint() (url string, stop func()) {
	check(exec.CommandContext(l.ctx, "go", "build", "-o", l.dir, "./endpoint").Run())
	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer listener.Close()
	file := must(listener.File())
	defer file.Close()
	cmd := exec.Command(filepath.Join(l.dir, "endpoint"))
	cmd.ExtraFiles, cmd.Stderr = []*os.File{file}, os.Stderr
	server := must(devstack.Spawn(cmd, syscall.SIGKILL))
	return "http://" + listener.Addr().String(), func() { check(server.Stop(syscall.SIGTERM)) }
}

func (*lab) httpForm(url string) handlerForm {
	poster := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: defaultSlots}}
	return handlerForm{name: "HTTP", small: 50_000, large: 2000, settings: []string{"CANARYQ_HANDLER_URL=" + url}, bare: func(_ jobs.Job, body []byte) {
		response := must(poster.Post(url, "application/json", bytes.NewReader(body)))
		defer response.Body.Close()
		must(io.Copy(io.Discard, response.Body))
		if response.StatusCode != http.StatusOK {
			panic(response.Status)
		}
	}}
}

func (*lab) commandForm() handlerForm {
	const command = "exec /bin/cat >/dev/null"
	return handlerForm{name: "command", small: 3000, large: 1000, settings: []string{"CANARYQ_HANDLER_COMMAND=" + command}, bare: func(_ jobs.Job, body []byte) {
		cmd := exec.Command("/bin/sh", "-c", command)
		cmd.Stdin, cmd.Env = bytes.NewReader(body), []string{}
		check(cmd.Run())
	}}
}

func (l *lab) workflowForm() (form handlerForm, stop func()) {
	const name, taskQueue = "Nothing", "floors"
	w := sdkworker.New(l.client, taskQueue, sdkworker.Options{})
	w.RegisterWorkflowWithOptions(func(workflow.Context) error { return nil }, workflow.RegisterOptions{Name: name})
	check(w.Start())
	var started atomic.Int64
	return handlerForm{
		name: "workflow", small: 200, large: 100, settings: []string{"CANARYQ_HANDLER_WORKFLOW=" + name, "CANARYQ_HANDLER_TASK_QUEUE=" + taskQueue},
		bare: func(job jobs.Job, _ []byte) {
			options := client.StartWorkflowOptions{ID: fmt.Sprint("bare/", started.Add(1)), TaskQueue: taskQueue}
			check(must(l.client.ExecuteWorkflow(l.ctx, options, name, job)).Get(l.ctx, nil))
		},
	}, w.Stop
}
