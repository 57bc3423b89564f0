package workflows

import (
	"strings"

	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

// details renders a verdict as Markdown, for the web UI.
func details(verdict queue.Verdict) string {
	heading := "**" + markdownText(string(verdict.State)) + "**"
	if verdict.Cause != "" {
		heading += " (" + markdownText(string(verdict.Cause)) + ")"
	}
	if verdict.Summary != "" {
		heading += ": " + markdownText(verdict.Summary)
	}
	paragraphs := []string{heading}
	if verdict.Fix != "" {
		// No text can end an indented block early, as it could a fenced one.
		paragraphs = append(paragraphs, "**Fix**", "    "+strings.ReplaceAll(text.PrintableLines(verdict.Fix), "\n", "\n    "))
	}

	var facts []string
	if c := verdict.Counts; c != (queue.Counts{}) {
		facts = append(facts, c.String())
	}
	for _, fact := range [][2]string{{"role", verdict.Role}, {"table", verdict.Table}, {"worker", verdict.Worker}} {
		if fact[1] != "" {
			facts = append(facts, fact[0]+" "+markdownText(fact[1]))
		}
	}
	if len(facts) > 0 {
		paragraphs = append(paragraphs, strings.Join(facts, " · "))
	}
	return strings.Join(paragraphs, "\n\n")
}

// markdownText escapes text for use inside a line of Markdown.
func markdownText(s string) string {
	var out strings.Builder
	for _, r := range text.Printable(s) {
		if strings.ContainsRune("\\`*_[]<>&~|", r) {
			out.WriteByte('\\')
		}
		out.WriteRune(r)
	}
	return out.String()
}
