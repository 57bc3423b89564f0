package adopt

import (
	"context"
	"errors"
	"fmt"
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
	remedy := fmt.Sprintf(". To see what would be made now, run `canaryq adopt --queue %s`", queue)

	p := newPlanner(ctx, db, reviewScanTimeout)
	p.previous = stored
	p.mapping = mapping.Mapping{Where: stored.Where, CanaryID: stored.CanaryID, Watch: stored.Watch, DeleteWhenDone: stored.DeleteWhenDone}
	p.setZone(stored.Zone)
	p.open(stored.Table)
	if change := stored.Displaced(p.table.Layout); change != "" && p.reader.Err == nil {
		add(doctor.Error, "is out of date, as "+change+remedy)
		return findings
	}
	p.options = keptOptions(stored, p.table)
	p.run(p.takeFlags, p.guessAndCheck)
	if question, ok := errors.AsType[*FlagError](p.reader.Err); ok {
		add(doctor.Warning, "would not be made now without an answer: "+question.Message+remedy)
		return findings
	} else if p.reader.Err != nil {
		add(doctor.Note, "could not be reviewed: "+store.Classify(p.reader.Err).Detail)
		return findings
	}
	before := habits(stored)
	for i, now := range habits(p.mapping) {
		if now != before[i] {
			add(doctor.Warning, before[i]+", and one made now "+now+remedy)
		}
	}
	return findings
}

// habits words each part of a mapping that an earlier release, or an earlier state of the table, may have got wrong.
func habits(m mapping.Mapping) []string {
	return []string{
		"waits for the times [" + list(timeColumns(m)) + "]",
		"takes times without a zone for " + m.TimeZone(),
		fmt.Sprintf("counts attempts up in %q and down in %q", m.Attempts, m.AttemptsLeft),
		fmt.Sprintf("has the steps [%s] and the failed status %q", list(m.Status.Steps), m.Status.Failed),
		map[bool]string{true: "leaves the last error when a row succeeds", false: "clears the error"}[m.Error != "" && m.ErrorCleared == ""],
		map[bool]string{true: "takes rows with no run time in turn", false: "takes rows with no run time first"}[m.ByArrival],
	}
}
