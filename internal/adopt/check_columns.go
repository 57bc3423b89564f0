package adopt

import (
	"fmt"
	"slices"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// checkCounters asks about a number that may count attempts, unless its name and the value in new rows agree on how.
// Raising it would retry for ever, and lowering the wrong one would destroy data.
func (p *planner) checkCounters() {
	for _, c := range p.columns {
		if !p.given(c) && c.Class == survey.Integer && c.Writable && !c.Unique && !c.IsForeignKey() && p.countsDoubtfully(c) {
			name := []string{c.Name}
			p.ask(slices.Concat(
				oneOf(string(AttemptsLeft), name, "each failure lowers %q by one, and the row fails for good at zero"),
				oneOf(string(Attempts), name, "%q is raised as a row is tried"),
				oneOf(string(MaxAttempts), name, "%q limits a row's attempts, and is never written"),
				[]Answer{answer("it is left alone, and the worker's own limit applies", "--ignore", listValue(c.Name))},
			), "does %q count a row's attempts, and does it count them down or up", c.Name)
		}
	}
}

func (p *planner) countsDoubtfully(c *column) bool {
	m := p.mapping
	positive := c.sql() + " > 0"
	initial, _ := c.DefaultValue()
	spent := func() bool {
		return p.survey.Share(p.waiting(), positive).All() && p.survey.Share(p.failed(), c.sql()+" = 0").All()
	}
	switch {
	case c.Name == p.previous.Attempts && p.previous.Version >= 3: // It was settled then, and workers have raised it since.
		return false
	case c.Name == m.AttemptsLeft:
		return initial <= "0" && !p.survey.Any(p.waiting(), positive)
	case c.Name == m.Attempts && initial == "": // Nothing says where it starts.
		return p.survey.Any(p.waiting(), positive) || countsFailures(c.Name) && p.survey.Share(p.done(), positive).All()
	case c.Name == m.Attempts:
		return initial > "0" || spent()
	}
	return m.Attempts+m.AttemptsLeft+p.options.Columns[Attempts] == "" && slices.Contains(p.free(), c) &&
		(attemptWords.inside(c.Name) && (initial > "0" || p.survey.Any(positive)) || spent())
}

// checkWrites tests each column that workers would write. One that holds the application's own data
// loses a guessed role, and is asked about if a flag gave it one.
func (p *planner) checkWrites() {
	m := &p.mapping
	for _, r := range Rules {
		c := p.column(r.Role)
		switch reason := p.inputReason(r, c); {
		case reason == "":
		case !p.given(c):
			p.note("%q is not mapped as --%s: %s.", c.Name, r.Role, reason)
			*fields(m)[r.Role] = ""
		case !p.accepted(c.Name):
			p.ask([]Answer{answer(fmt.Sprintf("%q is left alone", c.Name), "--"+string(r.Role), None), accept(c.Name, "it is overwritten")},
				"the mapping overwrites %q, although %s; may it", c.Name, reason)
		}
	}
}

// checkEndings compares what workers would write with how the existing rows ended.
func (p *planner) checkEndings() {
	m := &p.mapping
	// The failed rows show whether a failure sets the time of an ending too.
	if p.options.Columns[DoneAt]+p.options.Columns[FinishedAt] == "" && (m.DoneAt == "" || m.FinishedAt == "") &&
		(p.filled(p.failed(), p.column(DoneAt)).All() || p.filled(p.failed(), p.column(FinishedAt)).None()) {
		m.DoneAt, m.FinishedAt = m.FinishedAt, m.DoneAt
	}
	if c, ok := xslices.Find(p.free(), p.failuresFill); ok && m.Error+p.options.Columns[Error] == "" {
		p.ask(append(oneOf(string(Error), []string{c.Name}, "%q gets the last error's text"), answer("it is left alone", "--ignore", listValue(c.Name))),
			"every failed row has a value in %q, and no new one; should a failure write it", c.Name)
	}
	if m.Status.Timestamp && m.FailedAt == m.Status.Column {
		m.Status.Failed = mapping.Now
	}
	if m.Status.Failed != "" && (m.Status.Timestamp || m.Status.Failed == m.Status.Done) {
		m.Status.FailedIfSet = m.Error
		if m.Error == "" {
			p.refuse("a failure would look just like a success; name a column for its error with --error")
		}
	}
	if c := p.column(Error); m.Status.Failed+m.Status.FailedReady+m.FailedAt+p.options.Failed == "" && !p.accepted(c.Name) &&
		p.previous.Error != c.Name && p.filled(p.done(), c).Some && !p.filled(p.waiting(), c).Some {
		flags := []string{"--done", m.Status.Done, "--failed", m.Status.Done}
		if m.Status.Timestamp {
			flags = []string{"--status", m.Status.Column, "--failed-at", m.Status.Column}
		}
		p.ask([]Answer{answer("it does, and the row keeps its error", flags...), accept(c.Name, "a row that fails for good stays as if it waited")},
			"some rows that %q says are done have an error in %q; does a failure end a row as a success does", m.Status.Column, c.Name)
	}
}

func (p *planner) failuresFill(c *column) bool {
	return c.Class == survey.Text && c.Writable && len(c.Labels()) == 0 &&
		p.filled(p.failed(), c).All() && !p.filled(p.untried(), c).Some && p.filled(p.done(), c).Others
}

// checkScope asks if a claim would take its own row out of the queue, which would then never retry it.
func (p *planner) checkScope() {
	m := p.mapping
	if p.mentions(m.Where, m.StartedAt) &&
		p.survey.Given(p.condition(m.Where, "--where"), map[string]string{m.StartedAt: "now()"}, false) == "false" {
		p.ask([]Answer{answer(fmt.Sprintf("%q is left alone", m.StartedAt), "--"+string(StartedAt), None)},
			"a claim sets %q, after which its row fails --where and would never be tried again; may that column go unwritten", m.StartedAt)
	}
}

// inputReason says why a column seems to hold data that its role would overwrite, or nothing.
func (p *planner) inputReason(r Rule, c *column) string {
	// What the rows hold may be canaryq's own writing.
	isOurs := p.previous.Version >= 2 && r.Column(p.previous) == c.Name
	switch {
	case c.Name == "" || r.access < written || r.Role == Status || isOurs:
		return ""
	case c.IsForeignKey() || c.Unique:
		return "it is a key"
	case r.Role == UpdatedAt && !defaultsToNow(c) && p.survey.Any(future(c)+" OR "+c.sql()+" < "+p.madeAt()+" - interval '1 minute'"):
		return "it holds times at which its row cannot have been updated"
	case r.Role == Attempts || r.Role == AttemptsLeft || r.Role == UpdatedAt:
		return ""
	case p.required(c):
		return "every new row must bring a value for it"
	}
	untried := p.filled(p.untried(), c)
	done := p.filled(p.done(), c)
	// A lock, a start or a last error is how an earlier worker's rows show.
	leftBehind := r.Role == LockedAt || r.Role == LockedBy || r.Role == StartedAt && p.mapping.Status.Running == "" ||
		r.Role == Error && vocab(`last`).inside(c.Name)
	switch {
	case untried.All() || untried.Some && !leftBehind:
		return "waiting rows already have a value in it"
	case p.given(c):
	case r.Role == Error && done.All() && !p.filled(p.failed(), c).Some:
		return "rows that succeeded have a value in it"
	case !untried.Others && vocab(`problem fault`).has(c.Name), !done.All() && c.Class == survey.Timestamp && !p.aboutTheJob(c):
		return "no row shows that it is meant for that"
	}
	return ""
}

// madeAt is when a row was made, in SQL. A default is the best witness, as a producer's own time may be of any age.
func (p *planner) madeAt() string {
	if c, ok := xslices.Find(append(xslices.Filter(p.columns, p.stampsInserts), p.column(CreatedAt)), isTime); ok {
		return c.sql()
	}
	return "NULL::timestamptz"
}

// aboutTheJob is false for completed_at in a table of orders whose job is told by sync_status.
func (p *planner) aboutTheJob(c *column) bool {
	general := slices.Concat(statusWords, plainDoneWords, timeWords, vocab(`id code processing delivery sent published`))
	return !slices.ContainsFunc(words(p.mapping.Status.Column), func(word string) bool { return !general.has(word) && !p.ownWord(word) }) ||
		vocab(`job jobs task tasks queue outbox`).inside(p.table.Relation.Name) ||
		slices.ContainsFunc(words(c.Name), func(word string) bool { return p.statusWord(word) || word == key(p.mapping.Status.Done) })
}
