package console

import (
	"fmt"
	"html/template"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

// Escaping is the templates' work. These only choose words, and spell out the characters that would hide or reorder text.
var functions = template.FuncMap{
	"plain": text.Printable, "lines": lines, "firstLine": firstLine,
	"prose": prose, "advice": newAdvice, "capital": text.Capital, "words": words, "number": number, "count": count, "plural": plural,
	"span": span, "relative": relative, "utc": utc, "between": between, "deliveryTone": deliveryTone,
	"queueLink": queueLink, "jobLink": jobLink, "incidentLink": incidentLink, "stateLink": stateLink, "listLink": listLink,
}

func lines(s string) string {
	return text.PrintableLines(strings.NewReplacer("\r\n", "\n", "\t", "    ").Replace(s))
}

func firstLine(s string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(s), "\n")
	return text.Printable(text.Trim(strings.TrimSpace(line), 200))
}

// words turns a name such as no_worker into "no worker".
func words(name any) string { return strings.ReplaceAll(fmt.Sprint(name), "_", " ") }

func number(n int) string { return humanize.Comma(int64(n)) }

func count(n int) string { return countTo(queue.CountLimit, n) }

// countTo words a number that stops at a limit.
func countTo(limit, n int) string {
	if n >= limit {
		return number(limit) + "+"
	}
	return number(n)
}

func plural(n int, thing string) string { return english.Plural(n, thing, "") }

// span words a duration as the commands do, but for the very short and the very long.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d > 0 && d < time.Second:
		return max(d, time.Millisecond).Round(time.Millisecond).String()
	case d < 2*day:
		return text.Roughly(d)
	default:
		return strconv.Itoa(int(d/day)) + "d"
	}
}

func relative(t time.Time) string {
	since := time.Since(t)
	switch {
	case since.Abs() < time.Second:
		return "just now"
	case since < 0:
		return "in " + span(time.Until(t))
	default:
		return span(since) + " ago"
	}
}

func utc(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

// A phrase is a part of a sentence, which is code if it stood in backticks.
type phrase struct {
	Text string
	Code bool
}

// Command reports whether the phrase is worth a copy button.
func (p phrase) Command() bool { return p.Code && strings.Contains(p.Text, " ") }

func prose(sentence string) (phrases []phrase) {
	parts := strings.Split(text.Printable(sentence), "`")
	if len(parts)%2 == 0 {
		return []phrase{{Text: text.Printable(sentence)}}
	}
	for i, part := range parts {
		phrases = append(phrases, phrase{Text: part, Code: i%2 == 1})
	}
	return phrases
}

// Advice is a fix, split into what to read and what to paste.
type advice struct {
	Sentences []string
	Paste     string
}

var sqlLine = regexp.MustCompile(`^\s*(--|[A-Z]{2,}\b.*;\s*(--.*)?$)`)

// newAdvice sets a fix's SQL apart. A command stays in its sentence, which says when to run it.
func newAdvice(fix string) (a advice) {
	var statements []string
	for line := range strings.SplitSeq(strings.TrimSpace(fix), "\n") {
		if sqlLine.MatchString(line) {
			statements = append(statements, text.Printable(line))
		} else if line != "" {
			a.Sentences = append(a.Sentences, line)
		}
	}
	a.Paste = strings.Join(statements, "\n")
	return a
}
