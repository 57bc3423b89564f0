package alert

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

// A Message is one piece of news about an incident.
type Message struct {
	Incident string // The key, the same from first alert to resolution.
	Queue    string
	Verdict  queue.Verdict
	OpenedAt time.Time
	Tier     int
	AckedBy  string

	// Sequence counts the channel's earlier messages. It tells a reminder from a retry.
	Sequence int
	// Severities lists those that the incident's messages have had.
	Severities []Severity
	// Repages is that of the [Recipient].
	Repages int
	// Resolution says why the incident is over. It is empty while firing.
	Resolution string
	// Test marks a message of `canaryq alert test`.
	Test bool

	// link leads to the incident in the console.
	link string
}

// Limits in bytes. JSON can make one byte six, and the result still fits the
// tightest service: the 20 kB that Standard Webhooks advises.
const (
	nameLimit    = 128
	summaryLimit = 800
	fixLimit     = 1600
)

// Resolved reports whether the message ends its incident.
func (m Message) Resolved() bool { return m.Resolution != "" }

// id is the same for each attempt at one message.
func (m Message) id() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %s %s %s %d %d",
		m.Queue, m.Incident, m.status(), m.Verdict.State, m.Verdict.Cause, m.Tier, m.Sequence))
	return fmt.Sprintf("msg_%x", sum[:16])
}

func (m Message) status() string {
	if m.Resolved() {
		return "resolved"
	}
	return "firing"
}

// A Severity is spelled as PagerDuty wants it.
type Severity string

const (
	severityInfo     Severity = "info"
	severityWarning  Severity = "warning"
	severityCritical Severity = "critical"
)

func (m Message) severity() Severity {
	switch {
	case m.Test:
		return severityInfo
	case m.Verdict.Warning():
		return severityWarning
	default:
		return severityCritical
	}
}

// title is one line.
func (m Message) title() string {
	switch {
	case m.Test:
		return "canaryq test alert for queue " + shortName(m.Queue)
	case m.Resolved():
		return fmt.Sprintf("Resolved: canaryq queue %s (was %s)", shortName(m.Queue), m.Verdict.State)
	default:
		return fmt.Sprintf("canaryq queue %s is %s", shortName(m.Queue), m.Verdict.State)
	}
}

func (m Message) summary() string {
	if m.Resolved() {
		return text.Trim(m.Resolution, summaryLimit)
	}
	return text.Trim(queue.Address(m.Verdict.Summary, m.Queue), summaryLimit)
}

func (m Message) fix() string {
	if m.Resolved() {
		return ""
	}
	return text.Trim(queue.Address(m.Verdict.Fix, m.Queue), fixLimit)
}

// plainText is all that follows the title, for a person to read.
func (m Message) plainText() string {
	paragraphs := []string{text.PrintableLines(m.summary())}
	if m.link != "" {
		paragraphs = append(paragraphs, m.link)
	}
	if fix := m.fix(); fix != "" {
		paragraphs = append(paragraphs, "What to do:\n"+text.PrintableLines(fix))
	}
	return strings.Join(append(paragraphs, m.facts()), "\n\n")
}

// facts lists, one to a line, what a person needs beside the summary and the fix.
func (m Message) facts() string {
	var lines []string
	add := func(label, value string) {
		if value != "" {
			lines = append(lines, label+": "+shortName(value))
		}
	}
	add("Cause", string(m.Verdict.Cause))
	add("Role", m.Verdict.Role)
	add("Table", m.Verdict.Table)
	add("Worker", m.Verdict.Worker)
	if c := m.Verdict.Counts; c != (queue.Counts{}) && !m.Resolved() {
		add("Jobs", c.String())
	}
	add("Opened", m.OpenedAt.UTC().Format(time.RFC3339))
	add("Acknowledged by", m.AckedBy)
	add("Incident", m.Incident)
	add("Tier", strconv.Itoa(m.Tier))
	return strings.Join(lines, "\n")
}

// shortName makes a user's name for something fit on part of one line.
func shortName(s string) string { return text.Trim(text.Printable(s), nameLimit) }
