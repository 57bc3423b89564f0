package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/canaryq/canaryq/internal/devstack"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/starter"
	"github.com/canaryq/canaryq/worker"
)

// stepLimit is how long the demo waits for each thing that should happen.
const stepLimit = 30 * time.Second

// stallAfter is shorter than the default, to keep the demo under a minute.
const stallAfter = 4 * time.Second

// Demo plays a job through the loop, and two incidents from start to recovery, on throwaway servers. It prints
// what it observes, and fails if a step does not happen.
func Demo(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "canaryq-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	fmt.Fprintln(out, "Starting PostgreSQL, Temporal and a worker.")
	return withStack(ctx, dir, devstack.Server{}, devstack.Server{Args: []string{"--headless"}}, func(s *stack) error {
		return s.demo(ctx, out)
	})
}

func (s *stack) demo(ctx context.Context, out io.Writer) (err error) {
	d := &demo{out: out, alerts: make(chan string, 100)}
	if d.admin, err = pgxpool.New(ctx, s.adminURL()); err != nil {
		return err
	}
	defer d.admin.Close()
	quiet := slog.New(slog.DiscardHandler)
	options := s.temporal.ClientOptions()
	options.Logger = quiet
	if d.temporal, err = starter.DialOptions(ctx, options); err != nil {
		return err
	}
	defer d.temporal.Close()
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		d.alerts <- string(body)
	}))
	defer receiver.Close()

	// Not the environment's settings: a demo must page nobody.
	settings := worker.DefaultConfig()
	settings.HTTPAddress = worker.Off
	settings.Alerts.WebhookURL = receiver.URL + "/webhook"
	settings.Alerts.SlackURL = receiver.URL + "/slack"
	settings.Alerts.Escalation = "0s:slack,4s:webhook"
	settings.StallAfter = stallAfter
	w := s.worker(settings)
	w.Logger = quiet
	w.Handle("summarise", func(context.Context, jobs.Job) error {
		time.Sleep(3 * time.Second)
		return nil
	})
	w.Handle("email", func(context.Context, jobs.Job) error {
		if d.broken.Load() {
			return errors.New("the mail service refuses the API key")
		}
		d.ran.Add(1)
		return nil
	})

	ctx, stopWorker := context.WithCancel(ctx)
	defer stopWorker()
	var both *errgroup.Group
	both, d.ctx = errgroup.WithContext(ctx)
	both.Go(func() error { return w.Run(d.ctx) })
	both.Go(func() error {
		defer stopWorker()
		d.play()
		return d.err
	})
	return both.Wait()
}

// A demo does, awaits and prints nothing more after its first error.
type demo struct {
	ctx      context.Context
	out      io.Writer
	admin    *pgxpool.Pool
	temporal client.Client
	alerts   chan string // Their bodies, from both channels.
	ran      atomic.Int64
	broken   atomic.Bool

	steps int
	began time.Time // Of the current step.
	err   error
}

func (d *demo) step(title string) {
	if d.err == nil {
		d.steps++
		d.began = time.Now()
		fmt.Fprintf(d.out, "\n%d. %s\n", d.steps, title)
	}
}

func (d *demo) took() time.Duration { return time.Since(d.began).Round(10 * time.Millisecond) }

func (d *demo) say(format string, args ...any) {
	if d.err == nil {
		fmt.Fprintln(d.out, "   "+strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "\n   "))
	}
}

func (d *demo) run(sql string) {
	if d.err == nil {
		d.say("> %s", strings.ReplaceAll(sql, "\n", "\n> "))
		_, d.err = d.admin.Exec(d.ctx, sql)
	}
}

func (d *demo) await(holds func() bool) {
	for d.err == nil && !holds() {
		if d.took() > stepLimit || !wait.Sleep(d.ctx, 20*time.Millisecond) {
			d.err = errors.Join(fmt.Errorf("step %d did not happen", d.steps), d.ctx.Err())
		}
	}
}

type alert struct {
	Text, Status, State, Fix string
	Tier                     int
}

// awaitAlert returns the next alert whose body has these words.
func (d *demo) awaitAlert(words string) (received alert) {
	d.await(func() bool {
		select {
		case body := <-d.alerts:
			return strings.Contains(body, words) && json.Unmarshal([]byte(body), &received) == nil
		default:
			return false
		}
	})
	return received
}
