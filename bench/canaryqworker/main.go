// Command canaryqworker runs the workload on canaryq, with its settings from the environment.
package main

import (
	"cmp"
	"context"
	"flag"
	"os"
	"runtime/pprof"
	"strings"
	"sync/atomic"

	"go.temporal.io/sdk/client"
	"google.golang.org/grpc"

	"github.com/canaryq/canaryq/bench/workload"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/worker"
)

func main() {
	profile := flag.String("profile", "", "write a CPU profile to this file")
	recorder := workload.NewRecorder()
	recorder.Main(func(ctx context.Context) error {
		if *profile != "" {
			file, err := os.Create(*profile)
			if err != nil {
				return err
			}
			defer file.Close()
			if err := pprof.StartCPUProfile(file); err != nil {
				return err
			}
			defer pprof.StopCPUProfile()
		}
		settings, err := worker.ConfigFromEnv()
		if err != nil {
			return err
		}
		settings.Concurrency = recorder.Slots
		w := worker.New(settings)
		w.Temporal = &client.Options{HostPort: os.Getenv("TEMPORAL_ADDRESS"), Namespace: client.DefaultNamespace}
		w.Temporal.ConnectionOptions.DialOptions = []grpc.DialOption{grpc.WithChainUnaryInterceptor(countHeartbeats(recorder))}
		switch {
		case os.Getenv("COUNT_ONLY") != "":
			w.Use(countSuccesses(recorder))
			if settings.HandlerURL+settings.HandlerCommand+settings.HandlerWorkflow == "" {
				w.Handle(worker.AnyKind, func(context.Context, jobs.Job) error { return nil })
			}
		case os.Getenv("DURABLE") != "":
			w.Handle(worker.AnyKind, durable(recorder))
		case settings.HandlerURL == "":
			w.Handle(cmp.Or(os.Getenv("ONLY_KIND"), worker.AnyKind), jobs.Typed(func(_ context.Context, _ jobs.Job, args workload.Args) error {
				recorder.Work(args)
				return nil
			}))
		}
		return w.Run(ctx)
	})
}

// countSuccesses reads no payload, so a job that runs twice shows as one too many.
func countSuccesses(recorder *workload.Recorder) jobs.Middleware {
	var succeeded atomic.Int64
	return func(next jobs.Handler) jobs.Handler {
		return func(ctx context.Context, job jobs.Job) error {
			err := next(ctx, job)
			if err == nil {
				recorder.Work(workload.Args{N: int(succeeded.Add(1)) - 1})
			}
			return err
		}
	}
}

// countHeartbeats counts the one kind of Temporal action that history does not show.
func countHeartbeats(recorder *workload.Recorder) grpc.UnaryClientInterceptor {
	return func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		if strings.HasSuffix(method, "/RecordActivityTaskHeartbeat") {
			recorder.Heartbeats.Add(1)
		}
		return invoke(ctx, method, request, reply, conn, options...)
	}
}
