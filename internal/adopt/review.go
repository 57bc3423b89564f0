package adopt

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/text"
)

// An audit should be quick, and goes by the catalog alone if the rows are not.
const reviewScanTimeout = 3 * time.Second

// Review reports how a stored mapping differs from one that would be made now. It changes nothing.
func Review(ctx context.Context, db *store.DB, queue string, stored mapping.Mapping) (findings []doctor.Finding) {
	if stored.Due != "" {
		return nil
	}
	add := func(severity doctor.Severity, message string) {
		findings = append(findings, doctor.Finding{Severity: severity, Topic: doctor.Shape,
			Message: text.Printable("The mapping of queue " + queue + " " + message + ".")})
	}
	remedy := fmt.Sprintf(". To see what would be made now, run `canaryq adopt %s --queue %s`", text.Shell(stored.Table.SQL()), queue)
	warn := func(format string, args ...any) { add(doctor.Warning, fmt.Sprintf(format, args...)+remedy) }

	p := newPlanner(ctx, db, reviewScanTimeout)
	p.previous = stored
	p.mapping = mapping.Mapping{Where: stored.Where, Watch: stored.Watch, DeleteWhenDone: stored.DeleteWhenDone}
	p.setZone(stored.Zone)
	p.open(stored.Table)
	if change := stored.Displaced(p.table.Layout); change != "" && p.reader.Err == nil {
		add(doctor.Error, "is out of date, as "+change+remedy)
		return findings
	}
	p.options = keptOptions(stored, p.table)
	p.run(p.takeFlags, p.mapByRows)
	for _, o := range p.overwrites {
		warn("overwrites %q, although %s", o.column, o.reason)
	}
	if question, ok := errors.AsType[*FlagError](p.reader.Err); ok {
		warn("would not be made now without an answer: %s", question.Message)
	} else if p.reader.Err != nil {
		add(doctor.Note, "could not be reviewed: "+store.Classify(p.reader.Err).Detail)
	} else {
		p.compare(stored, warn)
	}
	return findings
}

func (p *planner) compare(stored mapping.Mapping, warn func(format string, args ...any)) {
	now := p.mapping
	for _, t := range dueTimes(now) {
		c := p.named(t.Column)
		if c.Name != "" && t != stored.RunTime() && !slices.Contains(stored.WaitFor, t) && p.dueEvidenceOf(c) != unexplained {
			warn("does not have %q, which says when a row is due", t.Column)
		}
	}
	zoneless := func(name string) bool { return p.named(name).Zoneless() }
	if now.TimeZone() != stored.TimeZone() && slices.ContainsFunc(slices.Concat(stored.WrittenColumns(), []string{now.RunAt}), zoneless) {
		warn("takes times without a zone for %s, and they are in %s", stored.TimeZone(), now.TimeZone())
	}
	if now.AttemptsLeft != stored.AttemptsLeft {
		warn("ignores %q, which counts down a row's attempts", now.AttemptsLeft)
	}
	if c := p.column(Attempts); c.Name != "" && leftWords.inside(c.Name) {
		warn("counts up in %q, which seems to count down", c.Name)
	}
	if len(now.Status.Steps) > len(stored.Status.Steps) {
		warn("strands a row when its handler writes the step %s", list(now.Status.Steps))
	}
	if now.Status.Failed != stored.Status.Failed {
		warn("leaves a failed row looking ready, although %q means failed", now.Status.Failed)
	}
	if now.ErrorCleared != stored.ErrorCleared && stored.ErrorCleared == "" {
		warn("leaves the last error in %q when a row succeeds", stored.Error)
	}
	if now.ByArrival && !stored.ByArrival && now.RunAt == stored.RunAt {
		warn("takes the rows whose %q is NULL out of turn", stored.RunAt)
	}
}
