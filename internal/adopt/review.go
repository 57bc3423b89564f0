package adopt

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/internal/xslices"
)

// An audit should be quick, and goes by the catalog alone if the rows are not.
const reviewScanTimeout = 3 * time.Second

// Review reports how a stored mapping differs from one that would be made now. It changes nothing.
func Review(ctx context.Context, db DB, queue string, stored mapping.Mapping) []doctor.Finding {
	r := review{queue: queue, table: stored.Table}
	if stored.Due != "" {
		return nil
	}
	err := r.run(ctx, db, stored)
	if question, ok := errors.AsType[*FlagError](err); ok {
		r.add(doctor.Warning, "would not be made now without an answer: %s", question.Message)
	} else if err != nil {
		r.findings = append(r.findings, doctor.Finding{Severity: doctor.Note, Topic: doctor.Shape,
			Message: fmt.Sprintf("The mapping of queue %s could not be reviewed: %s.", queue, text.Printable(store.Classify(err).Detail))})
	}
	return r.findings
}

func (r *review) run(ctx context.Context, db DB, stored mapping.Mapping) (err error) {
	p := &planner{db: db}
	p.previous = stored
	p.mapping = mapping.Mapping{
		Table: stored.Table, Zone: stored.Zone, Where: stored.Where, Watch: stored.Watch, DeleteWhenDone: stored.DeleteWhenDone,
	}
	if p.survey, err = survey.Open(ctx, db, stored.Table, survey.Settings{Zone: stored.Zone, Timeout: reviewScanTimeout}); err != nil {
		return err
	}
	p.table = p.survey.Table
	if change := stored.Displaced(p.table.Identity, p.table.Numbers()); change != "" {
		r.add(doctor.Error, "is out of date, as %s", change)
		return nil
	}
	p.options = storedOptions(stored, p.table)
	if err := p.takeFlags(); err != nil {
		return err
	}
	err = p.run(ctx, p.mapStatus, p.mapColumns)
	for _, o := range p.overwrites {
		r.add(doctor.Warning, "overwrites %q, although %s", o.column, o.reason)
	}
	if err == nil {
		r.compare(stored, &p.inference)
	}
	return err
}

// storedOptions returns options that keep a mapping's choices, and leave to the rules what was never decided.
func storedOptions(m mapping.Mapping, table survey.Table) Options {
	o := optionsOf(m)
	if m.Layout.Table != "" {
		o.Ignore = xslices.Filter(names(table.Columns), func(name string) bool { _, known := m.Layout.Columns[name]; return known })
		return o
	}
	// The first format had no steps, countdown or second run time, and does not say which parts were guesses.
	o.Zone = m.Zone
	o.Other = nil
	o.Failed = m.Status.Failed
	delete(o.Columns, AttemptsLeft)
	o.unreviewed = true
	return o
}

type review struct {
	queue    string
	table    mapping.Relation
	findings []doctor.Finding
}

func (r *review) add(severity doctor.Severity, format string, args ...any) {
	message := fmt.Sprintf("The mapping of queue %s %s. To see what would be made now, run `canaryq adopt %s --queue %[1]s`.",
		r.queue, fmt.Sprintf(format, args...), r.tableArgument())
	r.findings = append(r.findings, doctor.Finding{Severity: severity, Topic: doctor.Shape, Message: text.Printable(message)})
}

// tableArgument names the table as a shell and then SQL must read it.
func (r *review) tableArgument() string {
	if plainName.MatchString(r.table.String()) {
		return r.table.String()
	}
	return text.Shell(r.table.SQL())
}

var plainName = regexp.MustCompile(`^[a-z_][a-z_0-9]*\.[a-z_][a-z_0-9]*$`)

func (r *review) compare(stored mapping.Mapping, in *inference) {
	now := in.mapping
	for _, t := range dueTimes(now) {
		c, ok := in.table.Column(t.Column)
		if ok && t != stored.RunTime() && !slices.Contains(stored.WaitFor, t) && in.dueEvidenceOf(c) != unexplained {
			r.add(doctor.Warning, "does not have %q, which says when a row is due", t.Column)
		}
	}
	if now.TimeZone() != stored.TimeZone() &&
		slices.ContainsFunc(slices.Concat(stored.WrittenColumns(), []string{now.RunAt}), in.zoneless) {
		r.add(doctor.Warning, "takes times without a zone for %s, and they are in %s", stored.TimeZone(), now.TimeZone())
	}
	if now.AttemptsLeft != stored.AttemptsLeft {
		r.add(doctor.Warning, "ignores %q, which counts down a row's attempts", now.AttemptsLeft)
	}
	if c := in.column(Attempts); c.Name != "" && leftWords.inside(c.Name) {
		r.add(doctor.Warning, "counts up in %q, which seems to count down", c.Name)
	}
	if len(now.Status.Steps) > len(stored.Status.Steps) {
		r.add(doctor.Warning, "strands a row when its handler writes the step %s", list(now.Status.Steps))
	}
	if now.Status.Failed != stored.Status.Failed {
		r.add(doctor.Warning, "leaves a failed row looking ready, although %q means failed", now.Status.Failed)
	}
	if now.ErrorCleared != stored.ErrorCleared && stored.ErrorCleared == "" {
		r.add(doctor.Warning, "leaves the last error in %q when a row succeeds", stored.Error)
	}
	if now.ByArrival && !stored.ByArrival && now.RunAt == stored.RunAt {
		r.add(doctor.Warning, "takes the rows whose %q is NULL out of turn", stored.RunAt)
	}
}

func (in *inference) zoneless(name string) bool {
	c, _ := in.table.Column(name)
	return c.Zoneless()
}
