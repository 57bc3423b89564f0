package worker_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/worker"
)

func Example() {
	settings, err := worker.ConfigFromEnv()
	if err != nil {
		log.Fatal(err)
	}
	type resizeArgs struct{ Image string }
	resize := jobs.Kind[resizeArgs]("resize")
	w := worker.New(settings)
	worker.Handle(w, resize, func(_ context.Context, job jobs.Job, args resizeArgs) error {
		fmt.Println("attempt", job.Attempt, "at", args.Image)
		return nil
	}, worker.WithRetry(jobs.Backoff(10*time.Second, time.Hour)))
	w.HandleWorkflow("research", "Research", "agents")

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := w.Run(ctx); err != nil {
		log.Fatal(err)
	}
}

// Run refuses bad settings before it connects to anything.
func ExampleDefaultConfig() {
	settings := worker.DefaultConfig()
	settings.Concurrency = 0
	fmt.Println(worker.New(settings).Run(context.Background()))
	// Output: CANARYQ_CONCURRENCY must be between 1 and 100000
}
