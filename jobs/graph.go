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

const enqueueAllSQL = `SELECT to_json(canaryq.enqueue_all($1::jsonb)::text[])::text`

var errForeignStep = errors.New("it is after a step that was not added to this graph before it")

// Enqueue adds all of the jobs or none, and returns their ids. A bad request is
// a [RequestError], whose index is its step.
func (g *Graph) Enqueue(ctx context.Context, db DB) ([]string, error) {
	return g.enqueue(ctx, db, chunkJobs)
}

// enqueue sends up to most requests in each statement, which ends before the first whose parents have no ids yet.
func (g *Graph) enqueue(ctx context.Context, db DB, most int) ([]string, error) {
	ids := make([]string, 0, len(g.requests))
	unsent := func(step Step) bool { return int(step) >= len(ids) }
	parent := traceParent(ctx)
	var next chunk
	err := atomically(ctx, db, func(tx DB) error {
		for step, request := range g.requests {
			request.After = slices.Clip(request.After)
			for _, after := range g.parents[step] {
				if after < 0 || unsent(after) {
					return &RequestError{Index: step, Err: errForeignStep}
				}
				request.After = append(request.After, ids[after])
			}
			if err := next.add(step, request, parent); err != nil {
				return err
			}
			if step+1 < len(g.requests) && len(next.requests) < most && !slices.ContainsFunc(g.parents[step+1], unsent) {
				continue
			}
			added, err := queryJSON[[]string](ctx, tx, enqueueAllSQL, jsonArray(next.requests))
			if err != nil {
				return err
			}
			ids = append(ids, added...)
			next = chunk{}
		}
		return nil
	})
	if err == nil {
		return ids, nil
	}
	// The rollback removed the parents that this graph added, so the requests are tried again without those.
	for i, index := range next.indexes {
		next.requests[i], _ = g.requests[index].MarshalJSON()
	}
	return nil, next.explain(ctx, db, enqueueSQL, err)
}
