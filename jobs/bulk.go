package jobs

import (
	"bytes"
	"context"
	"errors"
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
// Concurrent calls do not deadlock, whatever the order of their unique keys.
func EnqueueMany(ctx context.Context, db DB, requests []Request) (int, error) {
	return EnqueueSeq(ctx, db, slices.All(requests))
}

// EnqueueSeq is [EnqueueMany] for more jobs than fit in memory. A
// [RequestError] has the index that came with the request.
func EnqueueSeq(ctx context.Context, db DB, requests iter.Seq2[int, Request]) (int, error) {
	var b bulk
	parent := traceParent(ctx)
	err := atomically(ctx, db, func(tx DB) error {
		for index, request := range requests {
			request.traceParent = parent
			encoded, err := request.MarshalJSON()
			if err != nil {
				return &RequestError{Index: index, Err: err}
			}
			if len(b.chunk) >= chunkJobs || b.size >= chunkBytes {
				if err := b.send(ctx, tx, b.locks); err != nil {
					return err
				}
			}
			b.add(index, encoded)
			b.locks = b.locks || request.takesLocks()
		}
		return b.finish(ctx, tx)
	})
	if isBadData(err) {
		err = b.findBadRequest(ctx, db, err)
	}
	if err != nil {
		return 0, err
	}
	return b.added, nil
}

// EnqueueAll is [EnqueueMany] in one statement, and returns what [Enqueue] would for each request.
func EnqueueAll(ctx context.Context, db DB, requests []Request) (ids []string, err error) {
	err = atomically(ctx, db, func(tx DB) error {
		ids, err = enqueueAll(ctx, tx, requests, 0)
		return err
	})
	if refused, ok := errors.AsType[*chunkError](err); ok {
		err = refused.findBadRequest(ctx, db, refused.err)
	}
	if err != nil {
		return nil, err
	}
	return ids, nil
}

// A chunkError holds a bad request, which can be looked for once its transaction is rolled back.
type chunkError struct {
	bulk
	err error
}

func (r *chunkError) Error() string { return r.err.Error() }

// enqueueAll numbers the requests from first.
func enqueueAll(ctx context.Context, tx DB, requests []Request, first int) (ids []string, err error) {
	var b bulk
	parent := traceParent(ctx)
	for i, request := range requests {
		request.traceParent = parent
		encoded, err := request.MarshalJSON()
		if err != nil {
			return nil, &RequestError{Index: first + i, Err: err}
		}
		b.add(first+i, encoded)
	}
	ids, err = queryJSON[[]string](ctx, tx, `SELECT to_json(canaryq.enqueue_all($1::jsonb)::text[])::text`, jsonArray(b.chunk))
	if isBadData(err) {
		err = &chunkError{b, err}
	}
	return ids, err
}

func jsonArray(values [][]byte) string { return "[" + string(bytes.Join(values, []byte(","))) + "]" }

// A bulk is one enqueue of many jobs. One statement takes its unique keys in
// order. Where there are several, the server keeps the keys back until the last.
type bulk struct {
	chunk   [][]byte
	indexes []int
	size    int

	locks  bool // Some request so far takes a lock.
	staged bool
	added  int
}

func (b *bulk) add(index int, encoded []byte) {
	b.chunk = append(b.chunk, encoded)
	b.indexes = append(b.indexes, index)
	b.size += len(encoded)
}

func (b *bulk) send(ctx context.Context, tx DB, stage bool) error {
	added, err := enqueueChunk(ctx, tx, b.chunk, stage)
	if err == nil {
		*b = bulk{locks: b.locks, staged: b.staged || stage, added: b.added + added}
	}
	return err
}

func (b *bulk) finish(ctx context.Context, tx DB) error {
	err := b.send(ctx, tx, b.staged)
	if err != nil || !b.staged {
		return err
	}
	var added int
	err = tx.QueryRow(ctx, `SELECT canaryq.enqueue_staged()`, unprepared).Scan(&added)
	b.added += added
	return err
}

func enqueueChunk(ctx context.Context, tx DB, chunk [][]byte, stage bool) (added int, err error) {
	sql := `SELECT canaryq.enqueue_many($1::jsonb)`
	if stage {
		sql = `SELECT canaryq.stage_jobs($1::jsonb)`
	}
	err = tx.QueryRow(ctx, sql, unprepared, jsonArray(chunk)).Scan(&added)
	return added, err
}

// isBadData covers PostgreSQL's classes for data exceptions and exceeded limits.
func isBadData(err error) bool {
	return strings.HasPrefix(stateOf(err), "22") || strings.HasPrefix(stateOf(err), "54")
}

// findBadRequest asks PostgreSQL, the one judge of what it can store, about
// each request of the refused chunk, and keeps none.
func (b *bulk) findBadRequest(ctx context.Context, db DB, refusal error) error {
	return atomically(ctx, db, func(tx DB) error {
		for i := range b.chunk {
			if _, err := enqueueChunk(ctx, tx, b.chunk[i:i+1], b.locks); err != nil {
				return &RequestError{Index: b.indexes[i], Err: err}
			}
		}
		return refusal
	})
}
