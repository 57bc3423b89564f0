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
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/canaryq/canaryq/jobs"
)

const (
	// MaxText is the longest text of one job. Escapes can make a payload six times its size.
	MaxText = 8 * jobs.MaxPayload

	// So much is held in memory at once.
	batchLines = 20_000
	batchBytes = 8 << 20
)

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
	b := batch{tx: tx}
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
			return Counts{}, lineError(number, err)
		}
		b.requests, b.lines, b.size = append(b.requests, request), append(b.lines, number), b.size+len(line)
		if len(b.requests) >= batchLines || b.size >= batchBytes {
			if err := b.flush(ctx); err != nil {
				return Counts{}, err
			}
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return Counts{}, lineError(number, ErrTooLarge)
	} else if err != nil {
		return Counts{}, err
	}
	err := b.flush(ctx)
	return b.counts, err
}

// ErrTooLarge is returned for text beyond [MaxText].
var ErrTooLarge = errors.New("the payload is larger than 1 MiB; store it elsewhere and enqueue a reference")

func lineError(number int, err error) error {
	return fmt.Errorf("line %d: %w; nothing was enqueued", number, err)
}

type batch struct {
	tx       pgx.Tx
	requests []jobs.Request
	lines    []int
	size     int
	counts   Counts
}

func (b *batch) flush(ctx context.Context) error {
	added, err := jobs.EnqueueMany(ctx, b.tx, b.requests)
	if bad, ok := errors.AsType[*jobs.RequestError](err); ok {
		return lineError(b.lines[bad.Index], bad.Err)
	}
	b.counts.Enqueued += added
	b.counts.Duplicates += len(b.requests) - added
	b.requests, b.lines, b.size = b.requests[:0], b.lines[:0], 0
	return err
}

// Payload checks that text is one JSON value.
func Payload(text []byte) (json.RawMessage, error) {
	if !utf8.Valid(text) {
		return nil, errors.New("the text is not UTF-8: save it as that")
	}
	var payload json.RawMessage
	if err := json.Unmarshal(text, &payload); err != nil {
		return nil, fmt.Errorf("not valid JSON: %w", err)
	}
	return payload, nil
}

func parse(line []byte, defaults jobs.Request) (jobs.Request, error) {
	payload, err := Payload(line)
	if err != nil {
		return defaults, fmt.Errorf("%w (each line must be one whole JSON value)", err)
	}
	if defaults.Kind != "" {
		defaults.Payload = payload
		return defaults, nil
	}
	job := struct {
		Kind        string          `json:"kind"`
		Payload     json.RawMessage `json:"payload"`
		Queue       string          `json:"queue"`
		RunAt       string          `json:"run_at"`
		Priority    int32           `json:"priority"`
		MaxAttempts *int32          `json:"max_attempts"`
		Timeout     string          `json:"timeout"`
		UniqueKey   string          `json:"unique_key"`
	}{Payload: json.RawMessage("{}"), Priority: defaults.Priority}
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&job); err == nil && job.Kind == "" {
		err = errors.New("it has no kind")
	}
	if err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			err = fmt.Errorf("%s cannot be a JSON %s", cmp.Or(wrong.Field, "a job"), wrong.Value)
		}
		return defaults, fmt.Errorf(`%w: a line is {"kind": …, "payload": …}, or just a payload if the command names the kind`, err)
	}

	request := defaults
	request.Kind, request.Payload, request.Priority, request.UniqueKey = job.Kind, job.Payload, job.Priority, job.UniqueKey
	request.Queue = cmp.Or(strings.TrimSpace(job.Queue), defaults.Queue)
	if job.MaxAttempts != nil {
		if request.MaxAttempts = *job.MaxAttempts; request.MaxAttempts < 1 {
			return request, errors.New("max_attempts must be at least 1")
		}
	}
	if job.Timeout != "" {
		if request.Timeout, err = time.ParseDuration(strings.ToLower(strings.TrimSpace(job.Timeout))); err != nil {
			return request, fmt.Errorf("timeout %q is not a duration such as 90s or 15m", job.Timeout)
		}
	}
	if job.RunAt != "" {
		request.RunAt, err = Time(job.RunAt)
	}
	return request, err
}

// Time reads RFC 3339, and the forms that psql and strftime print. A time with no zone is refused, not guessed.
func Time(typed string) (time.Time, error) {
	tidied := strings.Replace(strings.ToUpper(strings.TrimSpace(typed)), " ", "T", 1)
	for _, zone := range []string{"Z07:00", "Z0700", "Z07"} {
		if parsed, err := time.Parse("2006-01-02T15:04:05"+zone, tidied); err == nil {
			return parsed, nil
		}
	}
	return time.Time{}, fmt.Errorf("run time %q is not a time with a zone, such as 2030-01-31T09:00:00Z", typed)
}
