package adopt

import (
	"cmp"
	"context"

	"github.com/canaryq/canaryq/internal/store/survey"
)

// chooseMode decides between working the table, watching its statuses, and
// watching by an expression.
func (p *planner) chooseMode(ctx context.Context) (err error) {
	o := p.options
	named := o.Preset != "" && !isNone(o.Preset)
	byStatus := len(o.Ready)+len(o.Other)+len(o.values()) > 0 || o.Columns[Status]+o.Columns[RunAt] != ""
	if named && o.Due != "" || (named || o.Due != "") && byStatus {
		return stop("--preset, --due and the status flags each say which rows wait; give only one of them")
	}
	p.mapping.Watch = o.Watch || named || o.Due != ""
	if o.Due != "" {
		p.mapping.Due, err = p.survey.Condition(ctx, o.Due)
		err = blame(err, "--due must be one boolean expression over the table's columns")
	} else if named || o.Preset == "" && (!o.Watch || !byStatus) {
		err = p.applyPreset(named, byStatus)
	}
	if err == nil && p.mapping.Watch && o.RequeueRunning {
		return stop("a watched table is never written; leave out --requeue-running")
	}
	return cmp.Or(err, p.takeFlags())
}

func (p *planner) applyPreset(named, byStatus bool) error {
	found := filter(presets, func(known preset) bool { return known.recognises(p.table) })
	if named {
		known, err := findPreset(p.options.Preset)
		if err != nil {
			return err
		}
		if !known.recognises(p.table) {
			return stop("%s lacks the columns of a %s table; name the right table, or say which rows wait with --due", p.table.Relation, known.name)
		}
		found = []preset{known}
	}
	if len(found) == 0 {
		return nil
	}
	if byStatus {
		return stop("%s is a %s table, which its own workers work; give --watch, or --preset none to work it regardless", p.table.Relation, found[0].name)
	}
	if !p.mapping.Watch {
		p.note("This is a %s table, so it is only watched. --preset none would work it.", found[0].name)
	}
	p.plan.Preset, p.mapping.Watch, p.mapping.Due = found[0].name, true, survey.All(found[0].due(p.table)...)
	return nil
}
