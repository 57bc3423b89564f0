package adopt

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/catalog"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// DefaultScanTimeout bounds each reading of a table's rows.
const DefaultScanTimeout = 15 * time.Second

// A Plan is what adopting a table would do.
type Plan struct {
	Queue      string          `json:"queue"`
	WorkerRole string          `json:"worker_role"`
	Preset     string          `json:"preset,omitempty"`
	Mapping    mapping.Mapping `json:"mapping"`
	Unmapped   []string        `json:"unmapped,omitempty"` // Columns with no role.

	Writes []Write `json:"writes"`
	// Next has the ids of the first rows that would run, in order.
	Next []string     `json:"next,omitempty"`
	Held []survey.Row `json:"held,omitempty"` // For each reason, the first row that would not run.

	// The counts are nil if the rows could not all be read.
	Due     *int `json:"due"`
	Running *int `json:"running"`

	RequeueRunning bool `json:"requeue_running"`

	Notes    []string `json:"notes,omitempty"`    // What was left out or assumed.
	Warnings []string `json:"warnings,omitempty"` // What may go wrong.

	// SQL that the user may want to run. canaryq never does.
	Fix        []string `json:"cure,omitempty"`
	Index      string   `json:"index,omitempty"`
	GroupIndex string   `json:"group_index,omitempty"`
	Trigger    string   `json:"trigger,omitempty"`
}

func newPlanner(ctx context.Context, db *store.DB, timeout time.Duration) *planner {
	return &planner{reader: &survey.Reader{Context: ctx, DB: db, Timeout: timeout}}
}

// Prepare works out a plan and changes nothing. adopted has the mappings that
// exist, by queue. If flags would help, the error is a *FlagError.
func Prepare(ctx context.Context, db *store.DB, options Options, adopted map[string]mapping.Mapping) (Plan, error) {
	p := newPlanner(ctx, db, cmp.Or(options.ScanTimeout, DefaultScanTimeout))
	p.adopted = adopted
	if stored, ok := adopted[options.Queue]; ok && options.Table == "" && options.Preset == "" {
		p.readopting = true
		options.Table = stored.Table.SQL()
		options.Zone = cmp.Or(options.Zone, optionsOf(stored).Zone)
	}
	p.options = options
	p.run(
		p.takeZone, p.takeWorkerRole, p.takeTable, p.keepChoices, p.chooseMode, p.takeFlags, p.takeScope, // Read the options.
		p.mapID, p.takeCanaries, p.guessAndCheck, p.mapWatching, p.refuseConflicts, // Build the mapping.
		p.count, p.preview, p.audit, p.suggest, p.finish, // Say what it would do.
	)
	return p.plan, p.reader.Err
}

func (p *planner) takeZone() {
	if p.options.Zone == "" {
		return
	}
	zone := p.reader.NamedZone(strings.TrimSpace(p.options.Zone))
	if zone == "" {
		p.refuse("--zone %q: there is no such zone; give an IANA name such as Europe/Berlin", p.options.Zone)
	}
	p.setZone(zone)
}

func (p *planner) takeWorkerRole() {
	role, err := catalog.ResolveRole(p.reader.Context, p.reader.DB, p.options.WorkerRole)
	p.plan.WorkerRole = role
	p.reader.Fail(err)
}

func (p *planner) takeTable() {
	name := p.options.Table
	if name == "" {
		name = p.presetTable()
	}
	table, err := catalog.Resolve(p.reader.Context, p.reader.DB, name)
	p.reader.Fail(err)
	if table.Schema == "canaryq" {
		p.refuse("%s is canaryq's own, and needs no adopting", table)
	}
	p.open(table)
	p.previous = p.adopted[p.options.Queue]
	if before := p.previous.Table; before.Name != "" && before != table {
		p.refuse("queue %q is mapped to %s; set CANARYQ_QUEUE to another name, or first run: canaryq mappings remove %[1]s",
			p.options.Queue, before)
	}
}

func (p *planner) open(table mapping.Relation) {
	p.mapping.Table = table
	p.survey = p.reader.Open(table)
	p.table = p.survey.Table
	p.columns = xslices.Map(p.table.Columns, func(c survey.Column) *column { return &column{Column: c} })
}

func (p *planner) takeScope() {
	p.mapping.Where = survey.All(p.mapping.Where,
		p.condition(p.options.Where, "--where must be one boolean expression over the table's columns"))
}

// condition returns an expression, if there is one, as PostgreSQL prints it.
func (p *planner) condition(expression, complaint string) string {
	if expression == "" {
		return ""
	}
	printed, refusal := p.survey.Condition(expression)
	if refusal != "" {
		p.refuse("%s: %s", complaint, refusal)
	}
	return printed
}

// fit returns a flag's value as the column prints it, and refuses one that it cannot hold.
func (p *planner) fit(flag string, c *column, value string) string {
	fitted, refusal := p.survey.Fit(c.Column, value)
	if refusal != "" {
		p.refuse("--%s %q does not fit column %q: %s", flag, value, c.Name, refusal)
	}
	return fitted
}

// guessAndCheck guesses whatever no flag has set, mostly by names, and then tests the mapping against the table.
func (p *planner) guessAndCheck() {
	if p.mapping.Due != "" { // An expression says which rows wait.
		p.excludeMarked()
		return
	}
	p.run(p.guessStatusColumn, p.mapStatusValues, p.guessColumns, p.excludeMarked, p.guessZone, p.sampleWaitingRows)
	if p.mapping.Watch { // Nothing is written, and a row that its own workers pass over is just what to report.
		p.run(p.guessRunTime, p.checkStatuses, p.checkZone, p.checkTimes, p.checkZone)
		return
	}
	p.run(p.checkCounters, p.checkWrites, p.checkEndings, p.guessRunTime, p.excludeSpent, p.checkStatuses,
		p.checkZone, p.checkTimes, p.checkZone, // A wrong zone puts times in the future, and each time that is added has one.
		p.checkScope, p.checkConstraints, p.checkIndexes, p.checkGates, p.checkPassedOver, p.checkPayload, p.describeColumns)
}

func (p *planner) finish() {
	if p.reader.Unread != "" {
		p.warn("Some checks and counts of the rows were left out, as %s.", p.reader.Unread)
	}
	if p.zones != nil && p.mapping.Zone != "" {
		p.note("Times without a zone are taken to be in %s, in which the database writes them. --zone says otherwise.", p.mapping.Zone)
	}
	if p.mapping.Due == "" {
		p.plan.Unmapped = names(p.unmapped())
		p.mapping.Layout = p.table.Layout
	}
	p.mapping.Accepted = xslices.AppendUnique(nil, p.options.Accept...)
	p.plan.Queue = p.options.Queue
	p.plan.Mapping = p.mapping
}
