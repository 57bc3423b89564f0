// Package jobfile enqueues jobs from JSON Lines.
package jobfile

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/canaryq/canaryq/jobs"
)

// MaxText is the longest text of one job. Escapes can make a payload six times its size.
const MaxText = 8 * jobs.MaxPayload

// Counts says what became of a file's jobs.
type Counts struct {
	Enqueued   int `json:"enqueued"`
	Duplicates int `json:"duplicates"` // Left out, as their unique keys were taken.
}

// Text decodes input that may start with a byte order mark.
func Text(input io.Reader) io.Reader {
	return transform.NewReader(input, unicode.BOMOverride(transform.Nop))
}

// Enqueue adds a job for each line. If defaults has a kind, a line is a payload;
// otherwise it is a whole job. After an error, the caller must roll tx back.
func Enqueue(ctx context.Context, tx pgx.Tx, input io.Reader, defaults jobs.Request) (Counts, error) {
	var read int
	var unread error
	ahead := make(chan batch)
	stop := make(chan struct{})
	defer close(stop)
	go readAhead(input, defaults, ahead, stop)
	added, err := jobs.EnqueueSeq(ctx, tx, func(yield func(int, jobs.Request) bool) {
		for next := range ahead {
			for _, line := range next.lines {
				read++
				if !yield(line.number, line.request) {
					return
				}
			}
			unread = next.err
		}
	})
	if bad, ok := errors.AsType[*jobs.RequestError](err); ok {
		err = lineError(bad.Index, bad.Err)
	}
	if err = cmp.Or(err, unread); err != nil {
		return Counts{}, err
	}
	return Counts{Enqueued: added, Duplicates: read - added}, nil
}

// A batch is about as much as one statement takes. An error follows its lines, and ends the input.
type batch struct {
	lines []parsedLine
	bytes int
	err   error
}

type parsedLine struct {
	number  int
	request jobs.Request
}

const batchLines, batchBytes = 2000, 4 << 20

// readAhead parses the next lines while PostgreSQL stores the last, which saves a sixth of the time.
func readAhead(input io.Reader, defaults jobs.Request, ahead chan<- batch, stop <-chan struct{}) {
	defer close(ahead)
	var next batch
	send := func() bool {
		select {
		case ahead <- next:
			next = batch{}
			return true
		case <-stop:
			return false
		}
	}
	defer send()
	lines := bufio.NewScanner(Text(input))
	lines.Buffer(nil, MaxText)
	number := 1
	for ; lines.Scan(); number++ {
		line := bytes.TrimSpace(lines.Bytes())
		if len(line) == 0 {
			continue
		}
		request, err := parse(line, defaults)
		if err != nil {
			next.err = lineError(number, err)
			return
		}
		next.lines = append(next.lines, parsedLine{number, request})
		next.bytes += len(line)
		if (len(next.lines) == batchLines || next.bytes >= batchBytes) && !send() {
			return
		}
	}
	next.err = lines.Err()
	if errors.Is(next.err, bufio.ErrTooLong) {
		next.err = lineError(number, ErrTooLarge)
	}
}

// ErrTooLarge is returned for text beyond [MaxText].
var ErrTooLarge = errors.New("the payload is larger than 1 MiB; store it elsewhere and enqueue a reference")

func lineError(number int, err error) error {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		err = errors.New(refusal.Message)
	}
	return fmt.Errorf("line %d: %w; nothing was enqueued", number, err)
}

// Payload checks that text is one JSON value.
func Payload(text []byte) (json.RawMessage, error) {
	if !utf8.Valid(text) {
		return nil, errors.New("the text is not UTF-8: save it as that")
	}
	if !json.Valid(text) {
		return nil, fmt.Errorf("not valid JSON: %w", json.Unmarshal(text, new(json.RawMessage)))
	}
	return bytes.Clone(bytes.TrimSpace(text)), nil
}

func parse(line []byte, defaults jobs.Request) (jobs.Request, error) {
	payload, err := Payload(line)
	if line[0] == '[' && (err != nil && len(line) == 1 || defaults.Kind == "") {
		return defaults, errors.New("a JSON array is not JSON Lines: put each item on a line of its own, as `jq -c '.[]'` does")
	}
	if err != nil {
		return defaults, fmt.Errorf("%w (each line must be one whole JSON value)", err)
	}
	if defaults.Kind != "" {
		defaults.Payload = payload
		return defaults, nil
	}
	request, err := Request(line, defaults)
	if err != nil {
		err = fmt.Errorf(`%w: a line is {"kind": …, "payload": …}, or just a payload if the command names the kind`, err)
	}
	return request, err
}

// Request reads a whole job, as a JSON object, over the defaults.
func Request(object []byte, defaults jobs.Request) (jobs.Request, error) {
	request := defaults
	err := request.UnmarshalJSON(object)
	if err == nil && request.Kind == "" {
		err = errors.New("the job has no kind")
	}
	return request, err
}
