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
	// flagValues are the ways to write no and yes.
	flagValues = [][2]string{{"false", "true"}, {"0", "1"}, {"N", "Y"}, {"n", "y"}, {"no", "yes"}, {"F", "T"}}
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

// statusSubject returns the words that tie the status to one side of a row, and
// not to the row itself: "sync" for sync_status in a table of orders.
func (p *planner) statusSubject() []string {
	general := slices.Concat(statusWords, timeWords, typeWords, plainDoneWords, waitingWords, vocab(`id code cd name
		processing process run execution completion delivery delivered send sent dispatch dispatched publish published`))
	return xslices.Filter(words(p.mapping.Status.Column), func(word string) bool {
		return !general.has(word) && !general.has(core(word)) && !p.ownWord(word)
	})
}

func enumerable(c *column) bool {
	return c.Class == survey.Text || c.Class == survey.Enum || c.Class == survey.Integer
}

// saysDone reports whether a column is named like processed, is_sent or published_at.
func saysDone(c *column) bool {
	named := slices.ContainsFunc(append(words(c.Name), core(c.Name)), func(word string) bool {
		return looksDone(word) || word == "completion"
	})
	return named && !saysWaiting(c) && !vocab(`last by count success successful ok`).inside(c.Name)
}

func saysWaiting(c *column) bool { return waitingWords.inside(c.Name) }

// worthReading returns the columns whose values could make them the status.
func (p *planner) worthReading() []*column {
	if c := p.column(Status); c.Name != "" {
		return xslices.Filter([]*column{c}, func(c *column) bool { return c.Class != survey.Timestamp })
	}
	named := slices.ContainsFunc(p.free(), namedAsStatus)
	return xslices.Filter(p.free(), func(c *column) bool {
		if c.Class == survey.Boolean {
			return saysDone(c) || saysWaiting(c) || len(p.options.values()) > 0
		}
		if !enumerable(c) || c.Unique || resultWords.inside(c.Name) {
			return false
		}
		return namedAsStatus(c) || slices.ContainsFunc(c.known(), looksReady) || !named && !p.hasOtherMeaning(c)
	})
}

// observe reads the values of each column that might be the status.
func (p *planner) observe() {
	for _, c := range p.worthReading() {
		if c.IsForeignKey() && (namedAsStatus(c) || c.Name == p.mapping.Status.Column) {
			if keys := p.survey.Lookup(c.Column); len(keys) <= survey.MaxValues {
				c.lookup = keys
			}
		}
		c.values = p.survey.Values(c.Column, p.mapping.Where)
		if c.values == nil { // The other columns would fare no better, and some would mislead.
			for _, c := range p.columns {
				c.values, c.lookup = nil, nil
			}
			return
		}
	}
}

func (p *planner) hasOtherMeaning(c *column) bool {
	return slices.ContainsFunc(Rules, func(r Rule) bool { return r.takes(c) && p.namedFor(r, c) })
}

// declared returns the values that the schema lists for a column.
func (c *column) declared() []string {
	if c.Class == survey.Boolean {
		return []string{"false", "true"}
	}
	return slices.Concat(c.Labels(), c.lookup)
}

// known returns the values that the schema, the default or the rows show.
func (c *column) known() []string {
	all := c.declared()
	if value, ok := c.DefaultValue(); ok {
		all = append(all, value)
	}
	for _, value := range c.values {
		if !value.Null {
			all = append(all, value.Text)
		}
	}
	return xslices.AppendUnique(nil, all...)
}

// flagPair returns the no and yes of a boolean, or of a column used as one.
func (c *column) flagPair() (pair [2]string, ok bool) {
	known := c.known()
	for _, pair := range flagValues {
		if len(known) > 0 && !slices.ContainsFunc(known, func(v string) bool { return !slices.Contains(pair[:], v) }) {
			return pair, saysDone(c) || saysWaiting(c)
		}
	}
	return pair, false
}

func (p *planner) inferStatusColumn() {
	if p.options.Columns[Status] != "" {
		return
	}
	const effect = "%q says whether a row waits, and is written when it is done"
	found := p.statusCandidates()
	switch len(found) {
	case 0:
		if p.mapping.DeleteWhenDone && len(p.options.values()) == 0 {
			return
		}
		possible := names(xslices.Filter(p.free(), func(c *column) bool {
			return rule(Status).takes(c) && (c.Class != survey.Timestamp || !c.NotNull)
		}))
		answers := append(oneOf("status", possible, effect),
			answer("every row waits, and is deleted once it is done", "--delete-when-done"))
		p.ask(answers, "no column of %s clearly says whether a row waits; "+
			"name a status, a boolean or an outbox's timestamp with --status, or give --delete-when-done",
			p.table.Relation)
	case 1:
		if reason := rule(Status).unfit(found[0], p.mapping.Watch); reason != "" {
			p.refuse("the status seems to be %q, but %s; name another column with --status, or only --watch", found[0].Name, reason)
		}
		p.mapping.Status.Column = found[0].Name
	default:
		p.ask(oneOf("status", names(found), effect), "the status could be any of %s; choose one with --status", list(names(found)))
	}
}

func (p *planner) statusCandidates() []*column {
	columns := xslices.Filter(p.worthReading(), func(c *column) bool { return len(c.values) <= survey.MaxValues })
	isFlag := func(c *column) bool { _, ok := c.flagPair(); return ok }
	if given := p.options.values(); len(given) > 0 {
		named := func(c *column) bool { return namedAsStatus(c) || isFlag(c) }
		shown := func(c *column) int {
			return len(xslices.Filter(given, func(value string) bool { return len(matches(c.known(), value)) > 0 }))
		}
		return xslices.FilterFirst(columns,
			func(c *column) bool { return named(c) && shown(c) == len(given) },
			func(c *column) bool { return named(c) && shown(c) > 0 },
			func(c *column) bool { return shown(c) > 0 && c.Class != survey.Integer }, // Any counter shows a 0.
			func(c *column) bool { return named(c) && len(c.declared()) == 0 },
			named, func(c *column) bool { return shown(c) > 0 })
	}

	waits := func(c *column) bool { return slices.ContainsFunc(c.known(), readyWords.has) }
	ends := func(c *column) bool { return slices.ContainsFunc(c.known(), looksDone) }
	found := xslices.FilterFirst(columns,
		func(c *column) bool { return namedAsStatus(c) && (waits(c) || ends(c)) },
		func(c *column) bool { return waits(c) && ends(c) },
		namedAsStatus, isFlag)
	if len(found) > 0 {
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
