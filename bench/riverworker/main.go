// Command riverworker runs the workload on River.
package main

import (
	"context"
	"flag"
	"log/slog"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"

	"github.com/canaryq/canaryq/bench/workload"
)

func main() {
	cooldown := flag.Duration("cooldown", time.Millisecond, "River's FetchCooldown; its default of 100ms is what holds it back")
	recorder := workload.NewRecorder()
	recorder.Main(func(ctx context.Context) error {
		pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL")+"&pool_max_conns=10")
		if err != nil {
			return err
		}
		defer pool.Close()
		workers := river.NewWorkers()
		river.AddWorker(workers, river.WorkFunc(func(_ context.Context, job *river.Job[workload.Args]) error {
			recorder.Work(job.Args)
			return nil
		}))
		client, err := river.NewClient(riverpgxv5.New(pool), &river.Config{
			Workers: workers, Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: recorder.Slots}},
			FetchCooldown: *cooldown, FetchPollInterval: max(*cooldown, 100*time.Millisecond),
			Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
		})
		if err != nil {
			return err
		}
		if err := client.Start(context.WithoutCancel(ctx)); err != nil {
			return err
		}
		<-ctx.Done()
		return client.Stop(context.WithoutCancel(ctx))
	})
}
