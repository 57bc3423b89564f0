package workflows

import (
	"fmt"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/queue"
)

// show brings the memo and the web UI's details up to date.
func (i *incident) show(ctx workflow.Context) {
	record := queue.Incident{
		Key: i.key, State: i.verdict.State, Cause: i.verdict.Cause, Summary: i.verdict.Summary,
		OpenedAt: i.OpenedAt, ResolvedAt: i.recorded.ResolvedAt, Tier: i.Tier, AckedBy: i.AckedBy,
	}
	if i.resolution != "" && record.ResolvedAt.IsZero() {
		record.ResolvedAt = workflow.Now(ctx)
	}
	if record != i.recorded {
		i.recorded = record
		if err := workflow.UpsertMemo(ctx, map[string]any{queue.MemoIncident: record}); err != nil {
			workflow.GetLogger(ctx).Warn("incident's memo not updated", "incident", i.key, "error", err)
		}
	}
	workflow.SetCurrentDetails(ctx, i.describe())
}

func (i *incident) describe() string {
	paragraphs := []string{i.describeProgress(), details(i.verdict)}
	if i.orphaned && i.resolution == "" {
		paragraphs = append(paragraphs, "**The queue's Orchestrator is not running**, so nothing can resolve this incident. "+
			"Run `canaryq start`, and the new one takes it over.")
	}
	var lines []string
	for _, r := range i.Recipients {
		lines = append(lines, fmt.Sprintf("- Tier %d, %s: %s", r.Tier, markdownText(string(r.Channel)), i.describeRecipient(r)))
	}
	return strings.Join(append(paragraphs, strings.Join(lines, "\n")), "\n\n")
}

func (i *incident) describeProgress() string {
	switch {
	case i.resolution != "":
		return fmt.Sprintf("**Resolved** after %s. %s It was:",
			i.recorded.ResolvedAt.Sub(i.OpenedAt).Round(time.Second), markdownText(i.resolution))
	case i.AckedBy != "":
		return "**Acknowledged** by " + markdownText(i.AckedBy) + ". It stays open until sight is proven."
	case i.verdict.Warning():
		return "**Open**, as a warning to the first tier only."
	default:
		return fmt.Sprintf("**Open**, at tier %d of %d. `canaryq ack` stops the escalation.", i.Tier, len(i.policy.Tiers))
	}
}

func (i *incident) describeRecipient(r *recipient) string {
	switch {
	case r.Failed:
		return "**failed**"
	case r.Delivered > 0:
		return "told"
	case i.deliveryTo(r) != nil:
		return "sending"
	default:
		return "not told"
	}
}
