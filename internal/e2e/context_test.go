package e2e

import (
	"context"
	"log/slog"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.temporal.io/sdk/client"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/worker"
)

func TestAHandlerInheritsTheValuesOfRunButNotItsEnd(t *testing.T) {
	type tenantKey struct{}
	s := newSite(t)
	ctx, cancel := context.WithCancel(context.WithValue(t.Context(), tenantKey{}, "acme"))
	w := worker.New(s.config())
	w.Temporal = &client.Options{HostPort: s.temporal.Address, Namespace: client.DefaultNamespace}
	w.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	w.Handle("mail", func(ctx context.Context, _ jobs.Job) error {
		assert.Equal(t, "acme", ctx.Value(tenantKey{}))
		cancel()
		return ctx.Err()
	})
	s.enqueue("mail", 1)
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, w.Run(ctx)) })
	t.Cleanup(running.Wait)
	testenv.Eventually(t, "the job is done", func() bool { return s.jobs("state = 'done' AND attempts = 1") == 1 })
}
