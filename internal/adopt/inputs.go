package adopt

import (
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/survey"
)

// inputReason says why a column seems to hold the application's own data, which
// the role would overwrite. It is empty if nothing says so.
func (p *planner) inputReason(r Rule, c *column) string {
	if r.access < written || r.Role == Status || r.Role == AttemptsLeft {
		return ""
	}
	if before := p.previous; before.Version >= 2 && r.Column(before) == c.Name {
		return "" // What the waiting rows hold may be canaryq's own writing.
	}
	switch {
	case c.IsForeignKey() || c.Unique:
		return "it is a key"
	case r.Role == Attempts:
		if c.Default == "" && c.waiting.Always() && c.waiting.Zero == 0 {
			return "it has no default, and is not zero in any waiting row"
		}
		return ""
	case r.Role == UpdatedAt:
		if c.all.Future > 0 || c.all.Earlier > 0 && !p.stampsEveryWrite(c) {
			return "it holds times at which its row cannot have been updated"
		}
		return ""
	case c.NotNull && c.Default == "":
		return "every new row must bring a value for it"
	case r.Role == Error:
		return c.errorInputReason()
	}

	switch {
	case c.untried.Filled == 0:
		if c.untried.Rows == 0 && c.all.Earlier > 0 && (r.Role == StartedAt || r.Role == FinishedAt) {
			return "it holds times from before its row was made"
		}
		return ""
	case c.untried.Always() || c.untried.Future > 0:
	// With no running status, a lock is how an earlier worker's rows show.
	case (r.Role == LockedAt || r.Role == LockedBy) && p.mapping.Status.Running == "":
		return ""
	}
	return filledWhileWaiting
}

const filledWhileWaiting = "waiting rows already have a value in it"

func (c *column) errorInputReason() string {
	plain := plainlyAnError(c)
	switch {
	case c.untried.Filled > 0:
		retrying := c.done.Never() && c.failed.Filled > 0 || vocab(`last`).inside(c.Name) && !c.untried.Always() && !c.done.Always()
		if !plain || !retrying {
			return filledWhileWaiting
		}
	case c.done.Filled > 0 && !plain, c.done.Always() && c.failed.Filled == 0:
		return "rows that succeeded have a value in it"
	case c.failed.Never() && !plain:
		return "rows that failed leave it empty"
	}
	return ""
}

// plainlyAnError is false for a name such as problem, which may as well be what the job is about.
func plainlyAnError(c *column) bool {
	return strings.Contains(key(c.Name), "err") || strings.Contains(key(c.Name), "fail") || vocab(`last`).inside(c.Name)
}

func (p *planner) stampsEveryWrite(c *column) bool {
	return defaultsToNow(c) && vocab(`updated`).inside(c.Name) ||
		slices.ContainsFunc(p.table.Triggers, func(source string) bool { return strings.Contains(source, c.Name) })
}

// unproven reports whether only its name speaks for writing a column, and that name has other uses.
func (p *planner) unproven(r Rule, c *column) bool {
	if _, tied := p.checkWithStatus(c); tied || p.previous.Version >= 2 && r.Column(p.previous) == c.Name {
		return false
	}
	switch r.Role {
	case UpdatedAt:
		return !defaultsToNow(c) && !strings.Contains(key(c.Name), "updated") && !p.stampsEveryWrite(c) &&
			(p.created == "" || c.all.Filled == 0)
	case Error:
		return !plainlyAnError(c) && c.untried.Rows == 0 &&
			(c.failed.Filled == 0 || c.done.Rows == 0)
	case StartedAt, FinishedAt:
		return c.untried.Rows == 0 && p.likely(Attempts).Name == "" &&
			!p.namedForJobs() && !slices.ContainsFunc(words(c.Name), p.statusWord)
	}
	return false
}

func (p *planner) namedForJobs() bool {
	return vocab(`job jobs task tasks queue outbox`).inside(p.table.Relation.Name)
}

// recordsFailures reports whether, whatever its name, the column is where the application says why a row failed.
func (p *planner) recordsFailures(c *column) bool {
	if c.Class != survey.Text || c.Length > 0 && c.Length < 100 || c.NotNull {
		return false
	}
	if check, tied := p.checkWithStatus(c); tied && slices.Equal(check.Literals(), []string{p.mapping.Status.Failed}) {
		return true
	}
	others := p.stats(c, func(g survey.Group) bool { return !p.failed(g) && !g.Tried })
	return p.mapping.Status.Failed != "" && c.failed.Always() && others.Never() && c.untried.Rows > 0 &&
		!vocab(`by id code url note notes comment`).inside(c.Name)
}
