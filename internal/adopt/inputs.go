package adopt

import (
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/survey"
)

// inputReason says why a column seems to hold the application's own data, which
// the role would overwrite. It is empty if nothing says so.
func (in *inference) inputReason(r Rule, c survey.Column) string {
	if r.access < written || r.Role == Status || r.Role == AttemptsLeft {
		return ""
	}
	if before := in.previous; before.Version >= 2 && r.Column(before) == c.Name {
		return "" // What the waiting rows hold may be canaryq's own writing.
	}
	all := in.stats(c, anyRow)
	switch {
	case c.IsForeignKey() || c.Unique:
		return "it is a key"
	case r.Role == Attempts:
		if waiting := in.stats(c, in.waiting); c.Default == "" && waiting.Always() && waiting.Zero == 0 {
			return "it has no default, and is not zero in any waiting row"
		}
		return ""
	case r.Role == UpdatedAt:
		if all.Future > 0 || all.Earlier > 0 && !in.stampsEveryWrite(c) {
			return "it holds times at which its row cannot have been updated"
		}
		return ""
	case c.NotNull && c.Default == "":
		return "every new row must bring a value for it"
	case r.Role == Error:
		return in.errorInputReason(c)
	}

	untried := in.stats(c, in.untried)
	switch {
	case untried.Filled == 0:
		if untried.Rows == 0 && all.Earlier > 0 && (r.Role == StartedAt || r.Role == FinishedAt) {
			return "it holds times from before its row was made"
		}
		return ""
	case untried.Always() || untried.Future > 0:
	// With no running status, a lock is how an earlier worker's rows show.
	case (r.Role == LockedAt || r.Role == LockedBy) && in.mapping.Status.Running == "":
		return ""
	}
	return filledWhileWaiting
}

const filledWhileWaiting = "waiting rows already have a value in it"

func (in *inference) errorInputReason(c survey.Column) string {
	untried, done, failed := in.stats(c, in.untried), in.stats(c, in.done), in.stats(c, in.failed)
	plain := plainlyAnError(c)
	switch {
	case untried.Filled > 0:
		retrying := done.Never() && failed.Filled > 0 || vocab(`last`).inside(c.Name) && !untried.Always() && !done.Always()
		if !plain || !retrying {
			return filledWhileWaiting
		}
	case done.Filled > 0 && !plain, done.Always() && failed.Filled == 0:
		return "rows that succeeded have a value in it"
	case failed.Never() && !plain:
		return "rows that failed leave it empty"
	}
	return ""
}

// plainlyAnError is false for a name such as problem, which may as well be what the job is about.
func plainlyAnError(c survey.Column) bool {
	return strings.Contains(key(c.Name), "err") || strings.Contains(key(c.Name), "fail") || vocab(`last`).inside(c.Name)
}

func (in *inference) stampsEveryWrite(c survey.Column) bool {
	return defaultsToNow(c) && vocab(`updated`).inside(c.Name) ||
		slices.ContainsFunc(in.table.Triggers, func(source string) bool { return strings.Contains(source, c.Name) })
}

// unproven reports whether only its name speaks for writing a column, and that name has other uses.
func (in *inference) unproven(r Rule, c survey.Column) bool {
	if _, tied := in.checkWithStatus(c); tied || in.previous.Version >= 2 && r.Column(in.previous) == c.Name {
		return false
	}
	switch r.Role {
	case UpdatedAt:
		return !defaultsToNow(c) && !strings.Contains(key(c.Name), "updated") && !in.stampsEveryWrite(c) &&
			(in.created == "" || in.stats(c, anyRow).Filled == 0)
	case Error:
		return !plainlyAnError(c) && in.stats(c, in.untried).Rows == 0 &&
			(in.stats(c, in.failed).Filled == 0 || in.stats(c, in.done).Rows == 0)
	case StartedAt, FinishedAt:
		return in.stats(c, in.untried).Rows == 0 && in.likely(Attempts) == "" &&
			!in.namedForJobs() && !slices.ContainsFunc(words(c.Name), in.statusWord)
	}
	return false
}

func (in *inference) namedForJobs() bool {
	return vocab(`job jobs task tasks queue outbox`).inside(in.table.Relation.Name)
}

// recordsFailures reports whether, whatever its name, the column is where the application says why a row failed.
func (in *inference) recordsFailures(c survey.Column) bool {
	if c.Class != survey.Text || c.Length > 0 && c.Length < 100 || c.NotNull {
		return false
	}
	if check, tied := in.checkWithStatus(c); tied && slices.Equal(check.Literals(), []string{in.mapping.Status.Failed}) {
		return true
	}
	others := in.stats(c, func(g survey.Group) bool { return !in.failed(g) && !g.Tried })
	return in.mapping.Status.Failed != "" && in.stats(c, in.failed).Always() && others.Never() && in.stats(c, in.untried).Rows > 0 &&
		!vocab(`by id code url note notes comment`).inside(c.Name)
}
