package jobs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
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

// EnqueueMany adds all of the jobs or none. It returns how many it added, which
// leaves out those whose unique key was taken. A bad request is a [RequestError].
func EnqueueMany(ctx context.Context, db DB, requests []Request) (int, error) {
	var added, first int
	var chunk [][]byte
	parent := traceParent(ctx)
	err := pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		size := 0
		for i, request := range requests {
			request.traceParent = parent
			encoded, err := request.MarshalJSON()
			if err != nil {
				return &RequestError{Index: i, Err: err}
			}
			chunk, size = append(chunk, encoded), size+len(encoded)
			if len(chunk) < chunkJobs && size < chunkBytes && i < len(requests)-1 {
				continue
			}
			n, err := enqueueChunk(ctx, tx, chunk)
			if err != nil {
				return err
			}
			added, first, chunk, size = added+n, i+1, chunk[:0], 0
		}
		return nil
	})
	if isBadData(err) {
		err = findBadRequest(ctx, db, chunk, first, err)
	}
	if err != nil {
		return 0, err
	}
	return added, nil
}

func enqueueChunk(ctx context.Context, tx pgx.Tx, chunk [][]byte) (added int, err error) {
	array := "[" + string(bytes.Join(chunk, []byte(","))) + "]"
	err = tx.QueryRow(ctx, `SELECT canaryq.enqueue_many($1::jsonb)`, unprepared, array).Scan(&added)
	return added, err
}

// isBadData covers PostgreSQL's classes for data exceptions and exceeded limits.
func isBadData(err error) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (strings.HasPrefix(refusal.Code, "22") || strings.HasPrefix(refusal.Code, "54"))
}

// findBadRequest asks PostgreSQL, the one judge of what it can store, about
// each request of the refused chunk, and keeps none.
func findBadRequest(ctx context.Context, db DB, chunk [][]byte, first int, refusal error) error {
	return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		for i := range chunk {
			if _, err := enqueueChunk(ctx, tx, chunk[i:i+1]); err != nil {
				return &RequestError{Index: first + i, Err: err}
			}
		}
		return refusal
	})
}
