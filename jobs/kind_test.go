package jobs_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/jobs/jobstest"
)

type doubleArgs struct{ N int64 }

var double = jobs.Kind[doubleArgs]("double")

func TestAKindIsEnqueuedInEveryWayAndHandled(t *testing.T) {
	db, pool := setup(t)
	ctx := t.Context()
	require.NoError(t, pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		_, err := double.Enqueue(ctx, tx, doubleArgs{1})
		return err
	}))
	_, err := jobs.EnqueueMany(ctx, pool, []jobs.Request{double.Request(doubleArgs{2}), {Kind: "double", Payload: map[string]int{"N": 3}}})
	require.NoError(t, err)
	var graph jobs.Graph
	graph.Add(double.Request(doubleArgs{5}), graph.Add(double.Request(doubleArgs{4})))
	_, err = graph.Enqueue(ctx, pool)
	require.NoError(t, err)
	assert.Equal(t, []doubleArgs{{1}, {2}, {3}, {4}, {5}}, jobstest.Payloads(t, db.Admin, double))
	jobstest.RequireEnqueued(t, db.Admin, double.Request(doubleArgs{3}))

	handle := jobs.WithResult(func(_ context.Context, job jobs.Job, args doubleArgs) (int64, error) {
		assert.Equal(t, "double", job.Kind)
		return 2 * args.N, nil
	})
	assert.Equal(t, "14", string(jobstest.RunKind(ctx, double, handle, doubleArgs{7}).Value))
	handlers := jobstest.Handlers{}
	jobstest.Handle(handlers, double, handle)
	var results []string
	for _, job := range jobstest.Drain(t, db.AdminURL, handlers) {
		results = append(results, string(job.Result))
	}
	assert.Equal(t, []string{"2", "4", "6", "8", "10"}, results)
}

func TestAWrongPayloadOrHandlerDoesNotCompile(t *testing.T) {
	t.Parallel()
	const header = `package p
		import ("context"; "github.com/canaryq/canaryq/jobs"; "github.com/canaryq/canaryq/jobs/jobstest")
		var Count = jobs.Kind[int]("count")
		func text(context.Context, jobs.Job, string) error { return nil }
		func _() {
			Count.Request(1)
	`
	mistakes := []string{
		`Cuont.Request(1)`, `Count.Request("1")`, `Count.Enqueue(nil, nil, "1")`,
		`jobstest.Handle(nil, Count, text)`, `jobstest.RunKind(nil, Count, text, "1")`,
	}
	source := filepath.Join(t.TempDir(), "p.go")
	require.NoError(t, os.WriteFile(source, []byte(header+strings.Join(mistakes, "\n")+"\n}"), 0o600))
	output, err := exec.CommandContext(t.Context(), "go", "build", source).CombinedOutput()
	require.Error(t, err)
	first := strings.Count(header, "\n") + 1
	for i, mistake := range mistakes {
		assert.Contains(t, string(output), "p.go:"+strconv.Itoa(first+i)+":", mistake)
	}
	assert.Equal(t, len(mistakes), strings.Count(string(output), "p.go:"), string(output))
}
