package console

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/duration"
	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

const (
	pageSize = 50
	// A list looks through this many jobs of each state, and ten times as many each time that its reader asks.
	defaultDepth, maxDepth = queue.CountLimit, 10_000_000

	failuresTab = "failures"
)

// A filter is the jobs page's part of its address, as it was typed.
type filter struct {
	Queue, Tab, Kind, Group, Like string
	Since, Until, Depth           string

	// A later page begins before an id, or at an offset from the jobs that had finished by a time.
	Before, From, Offset string
}

// parameters names the filter's parts as an address does.
func (f *filter) parameters() map[string]*string {
	return map[string]*string{
		"queue": &f.Queue, "state": &f.Tab, "kind": &f.Kind, "group": &f.Group, "like": &f.Like,
		"since": &f.Since, "until": &f.Until, "depth": &f.Depth, "before": &f.Before, "from": &f.From, "offset": &f.Offset,
	}
}

func readFilter(values url.Values) (f filter) {
	for name, into := range f.parameters() {
		*into = field(values, name)
	}
	f.Tab = strings.ToLower(f.Tab)
	return f
}

// bounded reads a depth or an offset.
func bounded(typed string) int {
	n, _ := strconv.Atoi(typed)
	return min(max(n, 0), maxDepth)
}

// Values has the filter's parts that are set.
func (f filter) Values() url.Values {
	values := url.Values{}
	for name, value := range f.parameters() {
		if *value != "" {
			values.Set(name, *value)
		}
	}
	return values
}

// Link is the address of the list.
func (f filter) Link() string { return link("jobs", f.Values()) }

// Narrowed reports whether the filter picks less than a whole state.
func (f filter) Narrowed() bool { return f.Kind+f.Group+f.Like+f.Since+f.Until != "" }

// Paged reports whether this is not the list's first page.
func (f filter) Paged() bool { return bounded(f.Offset) > 0 || f.Before != "" }

// First returns the filter of the first page.
func (f filter) First() filter {
	f.Offset, f.Before, f.From = "", "", ""
	return f
}

// WithTab returns the first page of another state.
func (f filter) WithTab(tab string) filter {
	f = f.First()
	f.Tab = tab
	f.Depth, f.Like = "", ""
	return f
}

// WithGroup narrows the list to one group.
func (f filter) WithGroup(group string) filter {
	f.Group = group
	return f.First()
}

// WithFailure returns the list of the jobs that failed alike.
func (f filter) WithFailure(failure admin.Failure) filter {
	f = f.WithTab(string(failure.State))
	f.Kind = failure.Kind
	f.Like = failure.Sample
	return f
}

// Deeper returns the same list, searched ten times as far.
func (f filter) Deeper() filter {
	f.Depth = strconv.Itoa(min(f.SearchDepth()*10, maxDepth))
	return f
}

// SearchDepth is how many jobs of each state the list looks through. Grouping errors costs more for each.
func (f filter) SearchDepth() int {
	if f.Tab == failuresTab {
		return cmp.Or(bounded(f.Depth), defaultDepth/5)
	}
	return cmp.Or(bounded(f.Depth), defaultDepth)
}

// after returns the page that follows these jobs. Jobs that finish meanwhile do not push rows onto it.
func (f filter) after(shown []admin.Record) filter {
	if f.Tab == "" {
		f.Before = shown[len(shown)-1].ID
		return f
	}
	first := shown[0].FinishedAt
	if f.From == "" && first != nil && shown[0].CreatedAt != nil { // An adopted table's rows are listed by id.
		f.From = first.UTC().Format(time.RFC3339Nano)
	}
	f.Offset = strconv.Itoa(bounded(f.Offset) + len(shown))
	return f
}

func (f filter) search(now time.Time) (s admin.Search, err error) {
	s = admin.Search{Offset: bounded(f.Offset), Depth: f.SearchDepth()}
	s.Filter = admin.Filter{State: jobs.State(f.Tab), Kind: f.Kind, Group: f.Group, Like: f.Like, Before: f.Before, Limit: pageSize}
	if s.Since, err = parseTime("since", f.Since, now); err == nil {
		s.Until, err = parseTime("until", cmp.Or(f.From, f.Until), now)
	}
	return s, err
}

// parseTime reads a time, or a duration before now.
func parseTime(name, typed string, now time.Time) (time.Time, error) {
	if typed == "" {
		return time.Time{}, nil
	}
	if ago, err := duration.Parse(typed); err == nil {
		return now.Add(-ago), nil
	}
	at, err := jobs.ParseTime(typed)
	if err != nil {
		return at, refusal.Invalid.Errorf("%s is a duration such as 15m, or a time such as 2030-01-31T09:00:00Z", name)
	}
	return at, nil
}
