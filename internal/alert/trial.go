package alert

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/canaryq/canaryq/queue"
)

// A TestResult is how one channel took a test alert.
type TestResult struct {
	Channel Name   `json:"channel"`
	OK      bool   `json:"ok"`
	Error   string `json:"error,omitempty"`
}

// Test sends a test alert through every configured channel at once, with no retry.
func (s *Set) Test(ctx context.Context, name string) []TestResult {
	m := Message{
		Incident: "test-" + strings.ToLower(rand.Text()), Queue: name, OpenedAt: time.Now(), Tier: 1, Test: true,
		Verdict: queue.Verdict{State: "test", Summary: "This is a test from `canaryq alert test`. Nothing is wrong."},
	}
	results := make([]TestResult, len(s.policy.Destinations))
	var wg sync.WaitGroup
	for i, to := range s.policy.Destinations {
		wg.Go(func() {
			err := s.fireAndResolve(ctx, to.Channel, m)
			results[i] = TestResult{Channel: to.Channel, OK: err == nil}
			if err != nil {
				results[i].Error = err.Error()
			}
		})
	}
	wg.Wait()
	return results
}

func (s *Set) fireAndResolve(ctx context.Context, name Name, m Message) error {
	if err := s.Notify(ctx, name, m); err != nil || !name.keepsOpen() {
		return err
	}
	m.Resolution = "The test is over."
	// Ctrl-C must not leave the test paging.
	if err := s.Notify(context.WithoutCancel(ctx), name, m); err != nil {
		return fmt.Errorf("the test alert arrived, but you must resolve it yourself: %w", err)
	}
	return nil
}
