package adopt

import (
	"context"
)

// chooseMode decides between working the table, watching its statuses, and
// watching by an expression.
func (p *planner) chooseMode(ctx context.Context) (err error) {
	o := p.options
	named := o.Preset != "" && !isNone(o.Preset)
	byStatus := len(o.Ready)+len(o.Other)+len(o.values()) > 0 || o.Columns[Status]+o.Columns[RunAt] != ""
	if named && o.Due != "" || (named || o.Due != "") && byStatus {
		return refuse("--preset, --due and the status flags each say which rows wait; give only one of them")
	}
	p.mapping.Watch = o.Watch || named || o.Due != ""
	if o.Due != "" {
		p.mapping.Due, err = p.survey.Condition(ctx, o.Due)
		err = flagRefused(err, "--due must be one boolean expression over the table's columns")
	} else if named || o.Preset == "" && (!o.Watch || !byStatus) {
		err = p.applyPreset(named, byStatus)
	}
	if err != nil {
		return err
	}
	if err := o.refuseIneffective(p.mapping.Watch); err != nil {
		return err
	}
	p.mapping.DeleteWhenDone = o.DeleteWhenDone
	return p.takeFlags()
}

// refuseIneffective refuses the options that have no effect on a row which is only watched, or is deleted when done.
func (o Options) refuseIneffective(watch bool) error {
	given := func(role Role) bool { return o.Columns[role] != "" && !isNone(o.Columns[role]) }
	switch {
	case watch && o.RequeueRunning:
		return refuse("a watched table is never written; leave out --requeue-running")
	case watch && o.DeleteWhenDone:
		return refuse("a watched table is never written; leave out --delete-when-done")
	case given(Result) && (watch || o.DeleteWhenDone):
		return refuse("a row that is only watched, or is deleted when done, keeps no result; leave out --result")
	case given(Group) && watch:
		return refuse("another program decides the order of a watched table's rows; leave out --group")
	}
	return nil
}
