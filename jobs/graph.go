package jobs

import (
	"context"
	"errors"
	"slices"
)

// A Graph is a set of jobs that depend on one another. Its zero value is empty.
type Graph struct {
	requests []Request
	parents  [][]Step
}

// A Step is a job's place in its [Graph], and in the ids that [Graph.Enqueue] returns.
type Step int

// Add adds a job that runs after these steps, and after the jobs in request.After.
func (g *Graph) Add(request Request, after ...Step) Step {
	g.requests = append(g.requests, request)
	g.parents = append(g.parents, slices.Clone(after))
	return Step(len(g.requests) - 1)
}

var errForeignStep = errors.New("it is after a step that was not added to this graph before it")

// Enqueue adds all of the jobs or none, and returns their ids. A bad request is
// a [RequestError], whose index is its step.
func (g *Graph) Enqueue(ctx context.Context, db DB) ([]string, error) {
	ids := make([]string, 0, len(g.requests))
	err := atomically(ctx, db, func(tx DB) error {
		for len(ids) < len(g.requests) {
			batch := g.next(ids)
			if len(batch) == 0 {
				return &RequestError{Index: len(ids), Err: errForeignStep}
			}
			added, err := enqueueAll(ctx, tx, batch, len(ids))
			if err != nil {
				return err
			}
			ids = append(ids, added...)
		}
		return nil
	})
	if refused, ok := errors.AsType[*chunkError](err); ok {
		// The rollback removed the parents that this graph added, so the requests are tried again without those.
		for i := range refused.chunk {
			refused.chunk[i], _ = g.requests[refused.indexes[i]].MarshalJSON()
		}
		err = refused.findBadRequest(ctx, db, refused.err)
	}
	if err != nil {
		return nil, err
	}
	return ids, nil
}

// next returns the requests that follow those with ids, up to the first whose parents have none yet.
func (g *Graph) next(ids []string) (batch []Request) {
	for i := len(ids); i < len(g.requests) && len(batch) < chunkJobs; i++ {
		request := g.requests[i]
		request.After = slices.Clip(request.After)
		for _, parent := range g.parents[i] {
			if parent < 0 || int(parent) >= len(ids) {
				return batch
			}
			request.After = append(request.After, ids[parent])
		}
		batch = append(batch, request)
	}
	return batch
}
