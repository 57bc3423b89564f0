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
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/canaryq/canaryq/internal/devstack"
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
func Demo(ctx context.Context, out io.Writer) (err error) {
	dir, err := os.MkdirTemp("", "canaryq-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	fmt.Fprintln(out, "Starting PostgreSQL, Temporal and a worker.")
	s, err := startStack(ctx, dir, 0, devstack.TemporalOptions{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.stop()) }()

	d := &demo{out: out}
	if d.admin, err = pgxpool.New(ctx, s.adminURL()); err != nil {
		return err
	}
	defer d.admin.Close()
	options := s.temporal.ClientOptions()
	options.Logger = slog.New(slog.DiscardHandler)
	temporal, err := starter.DialOptions(ctx, options)
	if err != nil {
		return err
	}
	defer temporal.Close()
	d.temporal = temporal
	d.queue = starter.New(temporal, "default")
	receiver := httptest.NewServer(http.HandlerFunc(d.receive))
	defer receiver.Close()

	// Not the environment's settings: a demo must page nobody.
	settings := worker.DefaultConfig()
	settings.HTTPAddress = worker.Off
	settings.Alerts.WebhookURL = receiver.URL + "/webhook"
	settings.Alerts.SlackURL = receiver.URL + "/slack"
	settings.Alerts.Escalation = "0s:slack,4s:webhook"
	settings.StallAfter = stallAfter
	w := s.worker(settings)
	w.Logger = slog.New(slog.DiscardHandler)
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
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return w.Run(ctx) })
	both.Go(func() error {
		defer stopWorker()
		return d.play(ctx)
	})
	return both.Wait()
}

type demo struct {
	out      io.Writer
	admin    *pgxpool.Pool
	temporal client.Client
	queue    *starter.Queue
	ran      atomic.Int64
	broken   atomic.Bool

	mu     sync.Mutex
	alerts []alert
}

type alert struct {
	Text, Status, State, Summary, Fix string
	Tier                              int
}

func (d *demo) receive(w http.ResponseWriter, r *http.Request) {
	var received alert
	if err := json.NewDecoder(r.Body).Decode(&received); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.alerts = append(d.alerts, received)
	fmt.Fprint(w, "ok")
}

// received looks for an alert with this status. Slack's have none.
func (d *demo) received(status string, into *alert) func() bool {
	return func() bool { return d.find(func(a alert) bool { return a.Status == status }, into) }
}

// slackSays looks for a Slack message with these words.
func (d *demo) slackSays(words string, into *alert) bool {
	return d.find(func(a alert) bool { return strings.Contains(a.Text, words) }, into)
}

func (d *demo) find(matches func(alert) bool, into *alert) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	i := slices.IndexFunc(d.alerts, matches)
	if i >= 0 {
		*into = d.alerts[i]
	}
	return i >= 0
}

// A step calls do, runs its SQL, waits until something holds, and says what it saw.
type step struct {
	title string
	do    func()
	sql   func() string
	until func() bool
	saw   func(after time.Duration) string
}

func (d *demo) play(ctx context.Context) error {
	for i, step := range d.story(ctx) {
		fmt.Fprintf(d.out, "\n%d. %s\n", i+1, step.title)
		began := time.Now()
		if step.do != nil {
			step.do()
		}
		if step.sql != nil {
			fmt.Fprintln(d.out, "   > "+strings.ReplaceAll(step.sql(), "\n", "\n   > "))
			if _, err := d.admin.Exec(ctx, step.sql()); err != nil {
				return err
			}
		}
		for !step.until() {
			if time.Since(began) > stepLimit || ctx.Err() != nil {
				return errors.Join(fmt.Errorf("step %d did not happen", i+1), ctx.Err())
			}
			time.Sleep(20 * time.Millisecond)
		}
		fmt.Fprintln(d.out, "   "+strings.ReplaceAll(step.saw(time.Since(began).Round(10*time.Millisecond)), "\n", "\n   "))
	}
	return nil
}
