// Package adopt works out how canaryq can work or watch a table that it does
// not own. It guesses a mapping, mostly from names, and tests that against the table's
// rows, indexes, constraints and defaults. Where they disagree, it asks. The tests are in check_*.go.
package adopt

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/xslices"
)

// None, given for a column or an optional status, says that there is none.
const None = "none"

// Options are what the user said. Whatever is empty is inferred. Each field is named after its flag.
type Options struct {
	Table      string
	Queue      string
	WorkerRole string

	Columns map[Role]string
	Ignore  []string // Columns that get no role unless a flag gives them one.

	RunAtUnit      string
	KeepRunAt      bool
	WaitFor        []string // Each is COLUMN or COLUMN:UNIT.
	DeleteWhenDone bool

	Ready                 []string
	Running, Done, Failed string
	Steps, Other          []string
	NullIsReady           *bool

	LowPriorityFirst *bool
	Zone             string
	Where            string
	Unless           []string // Columns that, once set, take a row out of the queue.

	Accept []string // What seems to disagree with the mapping, and does not.

	CanaryID    string
	CanaryTable string

	Watch      bool
	Due        string
	Preset     string
	Lane       string
	StuckAfter string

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

// hasStatuses reports whether the user gave any status, ours or not.
func (o Options) hasStatuses() bool { return len(o.values())+len(o.Steps)+len(o.Other) > 0 }

func isNone(value string) bool { return strings.EqualFold(strings.TrimSpace(value), None) }

func isNull(value string) bool { return strings.EqualFold(strings.TrimSpace(value), "null") }

func exceptNone(values []string) []string { return slices.DeleteFunc(slices.Clone(values), isNone) }

// list quotes names or values for a message.
func list(items []string) string { return strings.Join(xslices.Map(items, strconv.Quote), ", ") }

func either(items []string) string { return strings.Join(xslices.Map(items, strconv.Quote), " or ") }
