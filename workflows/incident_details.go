package workflows

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

// Temporal warns of a memo over 2 kB, so this one holds the start of a summary.
const memoSummaryLimit = 400

// show brings the memo and the web UI's details up to date.
func (i *incident) show(ctx workflow.Context) {
	summary := i.Incident.Summary()
	summary.Summary = text.Trim(summary.Summary, memoSummaryLimit)
	if summary != i.shown {
		i.shown = summary
		upsertMemo(ctx, map[string]any{queue.MemoIncident: summary, MemoFormat: Format})
	}
	var lines []string
	for _, event := range slices.Backward(i.Incident.Recipients()) {
		r := event.Recipient
		lines = append(lines, fmt.Sprintf("- Tier %d, %s: %s %s", r.Tier, markdownText(string(r.Channel)), r.Reason, r.Outcome))
	}
	paragraphs := []string{i.describeProgress(), details(i.Incident.Verdict()), strings.Join(lines, "\n")}
	workflow.SetCurrentDetails(ctx, queue.Address(strings.Join(paragraphs, "\n\n"), i.Queue))
}

func (i *incident) describeProgress() string {
	summary := i.shown
	switch {
	case !i.Incident.Open():
		lasted := summary.ResolvedAt.Sub(summary.OpenedAt).Round(time.Second)
		return fmt.Sprintf("**Resolved** after %s. %s It was:", lasted, markdownText(i.Incident.Resolution()))
	case summary.AckedBy != "":
		return "**Acknowledged** by " + markdownText(summary.AckedBy) + ". It stays open until the queue is healthy."
	case i.Incident.Verdict().Warning():
		return "**Open**, as a warning to the first tier only."
	default:
		return fmt.Sprintf("**Open**, at tier %d of %d. `canaryq ack` stops the escalation.", summary.Tier, len(i.Incident.Policy().Tiers))
	}
}
