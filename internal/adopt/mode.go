package adopt

// chooseMode decides between working the table, watching its statuses, and
// watching by an expression.
func (p *planner) chooseMode() {
	o := p.options
	m := &p.mapping
	named := o.Preset != "" && !isNone(o.Preset)
	byStatus := len(o.Ready)+len(o.Other)+len(o.values()) > 0 || o.Columns[Status]+o.Columns[RunAt] != ""
	if named && o.Due != "" || (named || o.Due != "") && byStatus {
		p.refuse("--preset, --due and the status flags each say which rows wait; give only one of them")
	}
	m.Watch = o.Watch || named || o.Due != ""
	m.DeleteWhenDone = o.DeleteWhenDone
	m.Due = p.condition(o.Due, "--due must be one boolean expression over the table's columns")
	if named || o.Due+o.Preset == "" && (!o.Watch || !byStatus) {
		p.applyPreset(byStatus)
	}

	// These have no effect on a row which is only watched, or is deleted when done.
	given := func(role Role) bool { return o.Columns[role] != "" && !isNone(o.Columns[role]) }
	switch {
	case m.Watch && o.RequeueRunning:
		p.refuse("a watched table is never written; leave out --requeue-running")
	case m.Watch && o.DeleteWhenDone:
		p.refuse("a watched table is never written; leave out --delete-when-done")
	case given(Result) && (m.Watch || o.DeleteWhenDone):
		p.refuse("a row that is only watched, or is deleted when done, keeps no result; leave out --result")
	case given(Group) && m.Watch:
		p.refuse("another program decides the order of a watched table's rows; leave out --group")
	}
}
