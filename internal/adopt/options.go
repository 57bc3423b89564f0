// Package adopt works out how canaryq can work or watch a table that it does
// not own. Where a wrong guess could run a finished job again it stops, and
// names the candidates and the flag that decides.
package adopt

import (
	"fmt"
	"strings"
	"time"
)

// None, given for a column or an optional status, says that there is none.
const None = "none"

// Options are what the user said. Whatever is empty is inferred.
type Options struct {
	Table      string
	Queue      string
	WorkerRole string

	Columns map[Role]string

	Ready                 []string
	Running, Done, Failed string
	Other                 []string
	NullIsReady           *bool

	LowPriorityFirst *bool
	Zone             string
	Where            string
	Unless           []string // Columns that, once set, take a row out of the queue.

	CanaryID    string
	CanaryTable string

	Watch    bool
	Due      string
	Preset   string
	Watching WatchOptions

	RequeueRunning bool
	ScanTimeout    time.Duration
}

// values returns every status that the user gave as ours.
func (o Options) values() []string {
	var values []string
	for _, value := range append([]string{o.Running, o.Done, o.Failed}, o.Ready...) {
		if value != "" && !isNone(value) && !isNull(value) {
			values = append(values, strings.TrimSpace(value))
		}
	}
	return values
}

func isNone(value string) bool { return strings.EqualFold(strings.TrimSpace(value), None) }

func isNull(value string) bool { return strings.EqualFold(strings.TrimSpace(value), "null") }

// A FlagError is a stop that other flags would get past.
type FlagError struct{ Message string }

func (e *FlagError) Error() string { return e.Message }

func stop(format string, args ...any) error { return &FlagError{Message: fmt.Sprintf(format, args...)} }

// list quotes names or values for a message.
func list(items []string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = fmt.Sprintf("%q", item)
	}
	return strings.Join(quoted, ", ")
}

func rows(n int) string {
	if n == 1 {
		return "1 row"
	}
	return fmt.Sprintf("%d rows", n)
}
