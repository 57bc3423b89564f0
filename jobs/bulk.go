package jobs

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
)

// One statement takes this many jobs, or fewer if they pass this size.
const (
	chunkJobs  = 2000
	chunkBytes = 4 << 20
)

// A RequestError says which request of several was refused.
type RequestError struct {
	Index int
	Err   error
}

func (e *RequestError) Error() string { return fmt.Sprintf("request %d: %v", e.Index, e.Err) }
func (e *RequestError) Unwrap() error { return e.Err }

// EnqueueMany adds all of the jobs or none. It returns how many it added, which leaves
// out the requests that were merged into an existing job by their key. A bad request is a [RequestError].
//
// Concurrent calls do not deadlock, whatever the order of their keys.
func EnqueueMany(ctx context.Context, db DB, requests []Request) (int, error) {
	return EnqueueSeq(ctx, db, slices.All(requests))
}

// EnqueueSeq is [EnqueueMany] for more jobs than fit in memory. A
// [RequestError] has the index that came with the request.
func EnqueueSeq(ctx context.Context, db DB, requests iter.Seq2[int, Request]) (int, error) {
	var next chunk
	var added int
	var locks bool // Some request so far takes a lock.
	parent := traceParent(ctx)
	err := atomically(ctx, db, func(tx DB) error {
		add := func(sql string, args ...any) error {
			n, err := queryJSON[int](ctx, tx, sql, args...)
			added += n
			return err
		}
		// One statement takes its keys in order. Where there are several, the server keeps the keys back until the last.
		sql := enqueueSQL
		for index, request := range requests {
			if len(next.requests) >= chunkJobs || next.size >= chunkBytes {
				sql = chunkSQL(locks)
				if err := add(sql, jsonArray(next.requests)); err != nil {
					return err
				}
				next = chunk{}
			}
			if err := next.add(index, request, parent); err != nil {
				return err
			}
			locks = locks || request.UniqueKey != "" || request.DebounceKey != "" || request.SequenceKey != ""
		}
		if err := add(sql, jsonArray(next.requests)); err != nil || sql == enqueueSQL {
			return err
		}
		return add(`SELECT canaryq.enqueue_staged()::text`)
	})
	if err != nil {
		return 0, next.explain(ctx, db, chunkSQL(locks), err)
	}
	return added, nil
}

// EnqueueAll is [EnqueueMany] in one statement, and returns what [Enqueue] would for each request.
func EnqueueAll(ctx context.Context, db DB, requests []Request) (ids []string, err error) {
	flat := Graph{requests: requests, parents: make([][]Step, len(requests))}
	return flat.enqueue(ctx, db, len(requests))
}

const enqueueSQL = `SELECT canaryq.enqueue_many($1::jsonb)::text`

func chunkSQL(stage bool) string {
	if stage {
		return `SELECT canaryq.stage_jobs($1::jsonb)::text`
	}
	return enqueueSQL
}

func jsonArray(values [][]byte) string { return "[" + string(bytes.Join(values, []byte(","))) + "]" }

// A chunk is the encoded requests of one statement.
type chunk struct {
	requests [][]byte
	indexes  []int
	size     int
}

func (c *chunk) add(index int, request Request, traceParent string) error {
	request.traceParent = traceParent
	encoded, err := request.MarshalJSON()
	if err != nil {
		return &RequestError{Index: index, Err: err}
	}
	c.requests = append(c.requests, encoded)
	c.indexes = append(c.indexes, index)
	c.size += len(encoded)
	return nil
}

// explain finds the request behind a data exception or an exceeded limit. It asks
// PostgreSQL, the one judge of what it can store, about each, and keeps none.
func (c *chunk) explain(ctx context.Context, db DB, sql string, refusal error) error {
	if !strings.HasPrefix(stateOf(refusal), "22") && !strings.HasPrefix(stateOf(refusal), "54") {
		return refusal
	}
	return atomically(ctx, db, func(tx DB) error {
		for i, index := range c.indexes {
			if _, err := queryJSON[int](ctx, tx, sql, jsonArray(c.requests[i:i+1])); err != nil {
				return &RequestError{Index: index, Err: err}
			}
		}
		return refusal
	})
}
