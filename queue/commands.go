package queue

import (
	"regexp"
	"strings"
)

var command = regexp.MustCompile("`canaryq [a-z][^`\n]*`")

// Address adds --queue to each canaryq command that advice quotes in backticks,
// unless it has one, so that it works when pasted into any shell.
func Address(advice, name string) string {
	return command.ReplaceAllStringFunc(advice, func(quoted string) string {
		if strings.Contains(quoted, " --queue ") || strings.HasPrefix(quoted, "`canaryq migrate") {
			return quoted
		}
		return strings.TrimSuffix(quoted, "`") + " --queue " + name + "`"
	})
}

// Addressed returns the verdict with [Address] applied to its summary and its fix.
func (v Verdict) Addressed(name string) Verdict {
	v.Summary, v.Fix = Address(v.Summary, name), Address(v.Fix, name)
	return v
}
