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
	parent := traceParent(ctx)
	var next chunk
	err := atomically(ctx, db, func(tx DB) error {
		for len(ids) < len(g.requests) {
			next = chunk{}
			for i := len(ids); i < min(len(g.requests), len(ids)+most); i++ {
				request, ok := g.request(i, ids)
				if !ok {
					break
				}
				if err := next.add(i, request, parent); err != nil {
					return err
				}
			}
			if len(next.requests) == 0 {
				return &RequestError{Index: len(ids), Err: errForeignStep}
			}
			added, err := queryJSON[[]string](ctx, tx, enqueueAllSQL, jsonArray(next.requests))
			if err != nil {
				return err
			}
			ids = append(ids, added...)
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

// request returns a step's request with its parents' ids, if they all have one.
func (g *Graph) request(step int, ids []string) (Request, bool) {
	request := g.requests[step]
	request.After = slices.Clip(request.After)
	for _, parent := range g.parents[step] {
		if parent < 0 || int(parent) >= len(ids) {
			return request, false
		}
		request.After = append(request.After, ids[parent])
	}
	return request, true
}
