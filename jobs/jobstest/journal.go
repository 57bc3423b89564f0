package jobstest

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
)

// A journal keeps a run in memory. Every budget has room, and no other wait ends by itself.
type journal struct {
	mu       sync.Mutex
	steps    map[string]json.RawMessage
	waitsFor []string
	logs     []string
	chunks   []json.RawMessage
}

func (j *journal) Save(_ context.Context, step jobctx.Step) (json.RawMessage, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.steps == nil {
		j.steps = map[string]json.RawMessage{}
	}
	j.steps[step.Name] = step.Output
	return step.Output, nil
}

func (j *journal) Await(ctx context.Context, wait jobctx.Wait) (json.RawMessage, error) {
	if err := wait.Check(); err != nil {
		return nil, err
	}
	if wait.For == jobctx.ForBudget {
		return j.Save(ctx, jobctx.Step{Name: wait.Name, Output: json.RawMessage("null")})
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.waitsFor = append(j.waitsFor, wait.Name)
	if j.steps == nil { // The test adds this wait's output.
		j.steps = map[string]json.RawMessage{}
	}
	return nil, nil
}

func (*journal) Correct(context.Context, string, int64) error { return nil }

func (j *journal) Add(_ context.Context, kind jobctx.EventKind, bodies []string) (bool, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, body := range bodies {
		if kind == jobctx.Chunk {
			j.chunks = append(j.chunks, json.RawMessage(body))
			continue
		}
		var line jobctx.LogLine
		if err := json.Unmarshal([]byte(body), &line); err != nil {
			return false, err
		}
		j.logs = append(j.logs, line.Message)
	}
	return false, nil
}

func (j *journal) Saved(_ context.Context, step string) (json.RawMessage, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.steps[step], nil
}

func (*journal) Holder() jobctx.Holder { return jobctx.Holder{} }
