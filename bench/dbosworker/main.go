// Command dbosworker runs workflows of steps on DBOS: some at once to warm up, and the rest at SIGUSR1.
// It starts them itself, as that costs DBOS less than a queue does.
package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	"golang.org/x/sync/errgroup"

	"github.com/canaryq/canaryq/bench/workload"
)

func main() {
	begin := make(chan os.Signal, 1)
	signal.Notify(begin, syscall.SIGUSR1)
	w := worker{workload.NewRecorder()}
	w.Main(func(ctx context.Context) error {
		app, err := dbos.NewContext(context.WithoutCancel(ctx), dbos.Config{
			AppName: "bench", DatabaseURL: os.Getenv("DATABASE_URL"),
			Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
		})
		if err != nil {
			return err
		}
		dbos.RegisterWorkflow(app, w.workflow)
		if err := dbos.Launch(app); err != nil {
			return err
		}
		if err := w.runAll(app, 0, workload.WarmRuns); err != nil {
			return err
		}
		select {
		case <-begin:
			err = w.runAll(app, workload.WarmRuns, w.Jobs())
		case <-ctx.Done():
		}
		if err != nil {
			return err
		}
		<-ctx.Done()
		return dbos.Shutdown(app, 5*time.Second)
	})
}

type worker struct{ *workload.Recorder }

func (w worker) runAll(app dbos.Context, from, to int) error {
	var all errgroup.Group
	all.SetLimit(w.Slots)
	for n := from; n < to; n++ {
		all.Go(func() error {
			handle, err := dbos.RunWorkflow(app, w.workflow, workload.Run{N: n, Steps: workload.StepsInARun})
			if err == nil {
				_, err = handle.GetResult()
			}
			return err
		})
	}
	return all.Wait()
}

func (w worker) workflow(ctx dbos.Context, run workload.Run) (output int, err error) {
	for range run.Steps {
		output, err = dbos.RunAsStep(ctx, func(context.Context) (int, error) { return w.Step(output), nil }, dbos.WithStepName("step"))
		if err != nil {
			return 0, err
		}
	}
	w.Work(workload.Args{N: run.N})
	return output, nil
}
