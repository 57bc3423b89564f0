package jobctx

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"
)

// A Journal is where one attempt's steps are kept. Go handlers and callbacks both go through it.
type Journal interface {
	// Save returns the first output that the name was given, once that is committed.
	Save(ctx context.Context, step Step) (json.RawMessage, error)
	// Await returns a wait's output, or nil if it is not over.
	Await(ctx context.Context, wait Wait) (json.RawMessage, error)
	// Correct replaces the units that a step took from its budget.
	Correct(ctx context.Context, step string, used int64) error
	// Add appends to the job's logs or its stream, and reports whether that has reached its cap.
	Add(ctx context.Context, kind EventKind, bodies []string) (full bool, err error)
	// Saved reads a step's output, which is nil if there is none.
	Saved(ctx context.Context, step string) (json.RawMessage, error)
	// Holder names the attempt to canaryq.save_step. It is zero if no database has the job.
	Holder() Holder
}

// A Holder is an attempt that holds a job's lease. Only the row of an adopted table has a Life here.
type Holder struct {
	Queue, ID string
	Token     int64
	Life      string
}

// A Step is a piece of finished work.
type Step struct {
	Name   string
	Output json.RawMessage
	Took   time.Duration // Zero if that is not known.
}

// A WaitKind is what a step waits for.
type WaitKind string

// The kinds of wait.
const (
	ForTime     WaitKind = "sleep"
	ForSignal   WaitKind = "signal"
	ForChildren WaitKind = "children"
	ForBudget   WaitKind = "budget"
)

// A Wait is a step whose output comes from outside the handler.
type Wait struct {
	Name    string
	For     WaitKind
	Subject string         // The signal's name, or the budget's.
	Span    *time.Duration // The sleep, or a signal's timeout.
	Units   int64
	Jobs    json.RawMessage // As canaryq.enqueue_all takes them.
}

// An EventKind says which list of a job an entry belongs to.
type EventKind string

// The kinds of event that a handler adds.
const (
	Log   EventKind = "log"
	Chunk EventKind = "chunk"
)

// A LogLine is the body of a [Log].
type LogLine struct {
	Level   string `json:"level"`
	Message string `json:"message"`
}

// The limits, in bytes.
const (
	MaxName    = 200
	MaxOutput  = 1 << 20
	MaxChunk   = 256 << 10
	MaxMessage = 16 << 10
)

// Encode cuts a long message short.
func (l LogLine) Encode() string {
	l.Level = strings.ToLower(strings.TrimSpace(l.Level[:min(len(l.Level), 20)]))
	if l.Level == "" {
		l.Level = "info"
	}
	if len(l.Message) > MaxMessage {
		l.Message = strings.ToValidUTF8(l.Message[:MaxMessage], "") + "…"
	}
	encoded, _ := json.Marshal(l) // Strings always encode.
	return string(encoded)
}

// ErrLeaseLost is package jobs' own.
var ErrLeaseLost = errors.New("the job's lease was lost")

// An InputError is a call that no retry would mend.
type InputError struct {
	Message  string
	TooLarge bool
}

func (e *InputError) Error() string { return e.Message }

// Invalid returns an [InputError].
func Invalid(format string, args ...any) error {
	return &InputError{Message: fmt.Sprintf(format, args...)}
}

// TooLarge returns an [InputError] about a limit.
func TooLarge(format string, args ...any) error {
	return &InputError{Message: fmt.Sprintf(format, args...), TooLarge: true}
}

// CheckName refuses the name of a step, a signal or a budget that could not be stored.
func CheckName(what, name string) error {
	switch {
	case name == "" || len(name) > MaxName:
		return Invalid("a %s's name must be 1 to %d bytes long, and %.40q has %d", what, MaxName, name, len(name))
	case !utf8.ValidString(name) || strings.ContainsRune(name, 0):
		return Invalid("the %s's name %q is not text", what, name)
	default:
		return nil
	}
}

// Check refuses a step that is over a limit.
func (s Step) Check() error {
	switch {
	case len(s.Output) > MaxOutput:
		return TooLarge("the output of step %.200q has %d bytes, and the limit is 1 MiB: store it elsewhere and return a reference", s.Name, len(s.Output))
	case !utf8.Valid(s.Output):
		return Invalid("the output of step %.200q is not UTF-8", s.Name)
	default:
		return CheckName("step", s.Name)
	}
}

// CheckChunk refuses a chunk that is over its limit.
func CheckChunk(chunk json.RawMessage) error {
	switch {
	case len(chunk) > MaxChunk:
		return TooLarge("a chunk has %d bytes, and the limit is 256 KiB", len(chunk))
	case !utf8.Valid(chunk):
		return Invalid("a chunk is not UTF-8")
	default:
		return nil
	}
}

// Check refuses a wait that could never be kept.
func (w Wait) Check() error {
	const longest = 100 * 365 * 24 * time.Hour
	switch {
	case w.Span != nil && *w.Span > longest:
		return Invalid("step %.200q would wait for more than 100 years", w.Name)
	case w.Units < 0:
		return Invalid("step %.200q cannot take %d units; to give some back, correct an earlier step", w.Name, w.Units)
	case w.For == ForSignal || w.For == ForBudget:
		return errors.Join(CheckName("step", w.Name), CheckName(string(w.For), w.Subject))
	default:
		return CheckName("step", w.Name)
	}
}
