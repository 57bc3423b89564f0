package adopt

import (
	"cmp"
	"context"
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
	if err == nil && p.mapping.Watch && o.DeleteWhenDone {
		return stop("a watched table is never written; leave out --delete-when-done")
	}
	if result := o.Columns[Result]; err == nil && result != "" && !isNone(result) && (p.mapping.Watch || o.DeleteWhenDone) {
		return stop("a row that is only watched, or is deleted when done, keeps no result; leave out --result")
	}
	if group := o.Columns[Group]; err == nil && group != "" && !isNone(group) && p.mapping.Watch {
		return stop("another program decides the order of a watched table's rows; leave out --group")
	}
	p.mapping.DeleteWhenDone = o.DeleteWhenDone
	return cmp.Or(err, p.takeFlags())
}
