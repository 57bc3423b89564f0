// Package jobctx links a handler's context to whatever runs the job: the
// engine, or package jobstest.
package jobctx

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"unicode/utf8"
)

// Key is the context key of an [Attempt].
type Key struct{}

// An Attempt takes what a handler has to say besides its error.
type Attempt interface {
	Output() *Output
	SaveCheckpoint(ctx context.Context, checkpoint json.RawMessage) error
	// Run is made when it is first asked for.
	Run() *Run
	// Finish lets the handler record its own success: write does so under this lease.
	Finish(write func(id string, token int64) error) error
}

// Output keeps a handler's latest result and progress. Its goroutines may outlive the attempt.
type Output struct {
	Result   Latest[Result]
	Progress Latest[json.RawMessage]
}

// A Latest is a value that any goroutine may replace.
type Latest[T any] struct{ value atomic.Pointer[T] }

// Set replaces the value.
func (l *Latest[T]) Set(value T) { l.value.Store(&value) }

// Take returns what was set since the last Take, or else zero.
func (l *Latest[T]) Take() (value T) {
	if set := l.value.Swap(nil); set != nil {
		return *set
	}
	return value
}

// From returns the attempt that ctx belongs to, or nil.
func From(ctx context.Context) Attempt {
	attempt, _ := ctx.Value(Key{}).(Attempt)
	return attempt
}

// ErrLater is what a handler returns to leave its job running until its callback is told the outcome.
var ErrLater = errors.New("the job finishes later, through its callback")

// CallbackURL returns that of the attempt that ctx belongs to, or "" if it has none.
func CallbackURL(ctx context.Context) string {
	if attempt, ok := From(ctx).(interface{ CallbackURL() string }); ok {
		return attempt.CallbackURL()
	}
	return ""
}

// A Result is a job's answer, or a note on why it was dropped. The zero value is no answer.
type Result struct {
	JSON json.RawMessage
	Note string
}

// MaxResult is in bytes of compact JSON.
const MaxResult = 1 << 20

// MaxText is how much of a handler's output is read, which leaves room for indentation.
const MaxText = 4 * MaxResult

// Dropped is the result of a job whose answer cannot be kept.
func Dropped(format string, args ...any) Result {
	return Result{Note: "The result was dropped: " + fmt.Sprintf(format, args...) + "."}
}

// Limited drops compact JSON that is too large.
func Limited(compact json.RawMessage) Result {
	if len(compact) > MaxResult {
		return Dropped("it has %d bytes, and the limit is 1 MiB", len(compact))
	}
	return Result{JSON: compact}
}

func tidy(output []byte) []byte {
	return bytes.TrimSpace(bytes.TrimPrefix(output, []byte("\ufeff")))
}

// BeginsAsJSON reports whether the start of some output could be that of a long JSON value.
func BeginsAsJSON(output []byte) bool {
	return bytes.IndexAny(tidy(output), `{["`) == 0
}

// FromText reads a handler's output, which is a result if it is one JSON value.
// It needs only one byte more than [MaxText].
func FromText(output []byte) Result {
	if len(output) > MaxText && BeginsAsJSON(output) {
		return Dropped("it is larger than the limit of 1 MiB")
	}
	var compact bytes.Buffer
	if len(output) == 0 || len(output) > MaxText || json.Compact(&compact, tidy(output)) != nil {
		return Result{}
	}
	if !utf8.Valid(compact.Bytes()) {
		return Dropped("it is not UTF-8")
	}
	return Limited(compact.Bytes())
}

// SetResult does nothing outside an attempt.
func SetResult(ctx context.Context, result Result) {
	if result.JSON == nil && result.Note == "" {
		return
	}
	if attempt := From(ctx); attempt != nil {
		attempt.Output().Result.Set(result)
	}
}
