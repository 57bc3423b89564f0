package adopt

import (
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

var (
	statusWords = vocab(`status state phase stage progress step lifecycle`)
	// resultWords mark a column that reports on the work, such as http_status.
	resultWords  = vocab(`http response result results output outcome exit return previous prev old error errors`)
	waitingWords = vocab(`pending queued waiting dirty needs need unprocessed unsent unpublished unhandled not todo`)
)

// namedAsStatus takes names such as sync_status and status_code.
func namedAsStatus(c *column) bool {
	parts := words(c.Name)
	if n := len(parts); n > 1 && vocab(`id code cd name`).has(parts[n-1]) {
		parts = parts[:n-1]
	}
	if len(parts) == 0 || !enumerable(c) || resultWords.inside(c.Name) {
		return false
	}
	last := parts[len(parts)-1]
	return statusWords.has(last) || strings.HasSuffix(last, "status") || last == "jobstate" || last == "taskstate"
}

// saysDone reports whether a column is named like processed, is_sent or published_at.
func saysDone(c *column) bool {
	named := slices.ContainsFunc(append(words(c.Name), core(c.Name)), func(word string) bool {
		return looksDone(word) || word == "completion"
	})
	return named && !waitingWords.inside(c.Name) && !vocab(`last by count success successful ok`).inside(c.Name)
}

// isFlag takes a column such as processed or needs_sync, which may be a boolean, a number or a letter.
func isFlag(c *column) bool {
	small := c.Class == survey.Boolean || enumerable(c) && len(strings.Join(c.known(), "")) <= 2
	return small && (saysDone(c) || waitingWords.inside(c.Name))
}

// observe reads the values of each column that might be the status, and returns those that have few enough.
func (p *planner) observe() []*column {
	columns := xslices.Filter(p.free(), func(c *column) bool {
		return isFlag(c) || namedAsStatus(c) || enumerable(c) && slices.ContainsFunc(c.known(), readyWords.has)
	})
	if c := p.column(Status); c.Name != "" {
		columns = xslices.Filter([]*column{c}, func(c *column) bool { return c.Class != survey.Timestamp })
	}
	for _, c := range columns {
		if c.IsForeignKey() && (namedAsStatus(c) || c.Name == p.mapping.Status.Column) {
			if keys := p.survey.Lookup(c.Column); len(keys) <= survey.MaxValues {
				c.lookup = keys
			}
		}
		c.values = p.survey.Values(c.Column)
	}
	return xslices.Filter(columns, func(c *column) bool { return len(c.values) <= survey.MaxValues })
}

func (p *planner) guessStatusColumn() {
	found := p.statusCandidates(p.observe())
	if p.options.Columns[Status] != "" || len(found) == 0 && p.mapping.DeleteWhenDone && len(p.options.values()) == 0 {
		return
	}
	const effect = "%q says whether a row waits, and is written when it is done"
	switch len(found) {
	case 0:
		markers := xslices.Filter(p.free(), func(c *column) bool { return isMarker(c) && !defaultsToNow(c) })
		possible := names(append(markers, xslices.Filter(p.free(), enumerable)...))
		p.ask(append(oneOf("status", possible, effect), answer("every row waits, and is deleted once it is done", "--delete-when-done")),
			"no column of %s clearly says whether a row waits; "+
				"name a status, a boolean or an outbox's timestamp with --status, or give --delete-when-done", p.table.Relation)
	case 1:
		if reason := rule(Status).unfit(found[0], p.mapping.Watch); reason != "" {
			p.refuse("the status seems to be %q, but %s; name another column with --status, or only --watch", found[0].Name, reason)
		}
		p.mapping.Status.Column = found[0].Name
	default:
		p.ask(oneOf("status", names(found), effect), "the status could be any of %s; choose one with --status", list(names(found)))
	}
}

func (p *planner) statusCandidates(columns []*column) []*column {
	given := p.options.values()
	waits := func(c *column) bool { return slices.ContainsFunc(c.known(), readyWords.has) }
	ends := func(c *column) bool { return slices.ContainsFunc(c.known(), looksDone) }
	found := xslices.FilterFirst(columns,
		func(c *column) bool { return given != nil && without(given, c.known()) == nil },
		func(c *column) bool { return namedAsStatus(c) && (waits(c) || ends(c)) },
		func(c *column) bool { return waits(c) && ends(c) },
		namedAsStatus, isFlag)
	if found != nil || given != nil {
		return found
	}
	return xslices.Filter(p.free(), func(c *column) bool {
		return c.Class == survey.Timestamp && !c.NotNull && c.Default == "" && saysDone(c)
	})
}

// matches returns the known values that a typed one can mean.
func matches(known []string, typed string) []string {
	trimmed := strings.TrimSpace(typed)
	return xslices.FilterFirst(known,
		func(v string) bool { return v == typed },
		func(v string) bool { return v == trimmed },
		func(v string) bool { return strings.EqualFold(strings.TrimSpace(v), trimmed) })
}
