package main

import (
	"context"
	"time"

	"github.com/canaryq/canaryq/bench/workload"
	"github.com/canaryq/canaryq/jobs"
)

// durable is the handler of a [workload.Run].
func durable(recorder *workload.Recorder) jobs.Handler {
	return jobs.Typed(func(ctx context.Context, _ jobs.Job, run workload.Run) (err error) {
		ran := workload.Args{N: run.N}
		if run.Signal {
			ran.EnqueuedAt, err = jobs.AwaitSignal[int64](ctx, workload.SignalName, 24*time.Hour)
			if err != nil {
				return err
			}
		}
		pause := time.Duration(run.PauseMS) * time.Millisecond
		output := 0
		for range run.Steps {
			time.Sleep(pause)
			began := time.Now()
			output, err = jobs.Do(ctx, "step", func(context.Context) (int, error) { return recorder.Step(output), nil })
			if err != nil {
				return err
			}
			if pause > 0 {
				recorder.Time(time.Since(began))
			}
		}
		for range run.Chunks {
			time.Sleep(pause)
			if err := jobs.Stream(ctx, time.Now().UnixNano()); err != nil {
				return err
			}
		}
		recorder.Work(ran)
		return nil
	})
}
