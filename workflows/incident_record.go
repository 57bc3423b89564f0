package workflows

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

// Temporal warns of a memo over 2 kB, so this one holds the start of a summary, and no fix.
const memoSummaryLimit = 400

// show brings the memo and the web UI's details up to date.
func (i *incident) show(ctx workflow.Context) {
	if i.resolution != "" && i.resolvedAt.IsZero() {
		i.resolvedAt = workflow.Now(ctx)
	}
	memo := map[string]any{}
	handover := i.handover()
	if record := handover.Summary(); record != i.recorded {
		i.recorded, memo[queue.MemoIncident] = record, record
	}
	if !i.v1 && isNewProgress(handover, i.shared) {
		i.shared, memo[MemoHandover] = handover, handover
	}
	if len(memo) > 0 {
		if err := workflow.UpsertMemo(ctx, memo); err != nil {
			workflow.GetLogger(ctx).Warn("incident's memo not updated", "incident", i.key, "error", err)
		}
	}
	workflow.SetCurrentDetails(ctx, i.describe())
}

// MemoHandover holds an [alert.Incident], from which a worker carries on if Temporal goes away.
const MemoHandover = "handover"

func (i *incident) handover() alert.Incident {
	progress := i.Handover(func(r *alert.Recipient) alert.Reason {
		if d := i.deliveryTo(r); d != nil && d.why != alert.ReasonRefresh {
			return d.why
		}
		return ""
	})
	brief := queue.Verdict{State: i.Verdict.State, Cause: i.Verdict.Cause, Summary: text.Trim(i.Verdict.Summary, memoSummaryLimit), Since: i.Verdict.Since}
	return alert.Incident{Key: i.key, Verdict: brief, Progress: progress, Policy: i.Policy.Timetable(), Resolution: i.resolution, ResolvedAt: i.resolvedAt}
}

// isNewProgress leaves out what changes with time alone, since each update of a memo is billed.
func isNewProgress(now, last alert.Incident) bool {
	a, b := now.Progress, last.Progress
	return !now.Verdict.SameNews(last.Verdict) || now.Resolution != last.Resolution || a.AckedBy != b.AckedBy || !a.PagedAt.Equal(b.PagedAt) ||
		!slices.EqualFunc(a.Recipients, b.Recipients, func(x, y *alert.Recipient) bool {
			return x.Owed == y.Owed && x.MayKnow == y.MayKnow && len(x.Told) == len(y.Told)
		})
}

func (i *incident) describe() string {
	paragraphs := []string{i.describeProgress(), details(i.Verdict)}
	if i.orphaned && i.resolution == "" {
		paragraphs = append(paragraphs, "**The queue's Orchestrator is not running**, so nothing can resolve this incident. "+
			"Run `canaryq start`, and the new one takes it over.")
	}
	var lines []string
	for _, r := range i.Recipients {
		lines = append(lines, fmt.Sprintf("- Tier %d, %s: %s", r.Tier, markdownText(string(r.Channel)), i.describeRecipient(r)))
	}
	return queue.Address(strings.Join(append(paragraphs, strings.Join(lines, "\n")), "\n\n"), i.queue)
}

func (i *incident) describeProgress() string {
	switch {
	case i.resolution != "":
		return fmt.Sprintf("**Resolved** after %s. %s It was:",
			i.resolvedAt.Sub(i.OpenedAt).Round(time.Second), markdownText(i.resolution))
	case i.AckedBy != "":
		return "**Acknowledged** by " + markdownText(i.AckedBy) + ". It stays open until the queue is healthy."
	case i.Verdict.Warning():
		return "**Open**, as a warning to the first tier only."
	default:
		return fmt.Sprintf("**Open**, at tier %d of %d. `canaryq ack` stops the escalation.", i.Tier, len(i.Policy.Tiers))
	}
}

func (i *incident) describeRecipient(r *alert.Recipient) string {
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
