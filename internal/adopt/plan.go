package adopt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/store/catalog"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
)

// DefaultScanTimeout bounds each reading of a table's rows.
const DefaultScanTimeout = 15 * time.Second

// DB is the database that holds the table.
type DB interface {
	survey.DB
	catalog.Querier
}

// A Plan is what adopting a table would do.
type Plan struct {
	Queue      string          `json:"queue"`
	WorkerRole string          `json:"worker_role"`
	Preset     string          `json:"preset,omitempty"`
	Mapping    mapping.Mapping `json:"mapping"`
	Unmapped   []string        `json:"unmapped,omitempty"` // Columns with no role.

	Writes []Write `json:"writes"`
	// Next has the ids of the first rows that would run, in order.
	Next []string  `json:"next,omitempty"`
	Held []HeldRow `json:"held,omitempty"`

	// The counts are nil if the rows could not all be read.
	Due     *int `json:"due"`
	Running *int `json:"running"`

	RequeueRunning bool `json:"requeue_running"`

	Notes    []string `json:"notes,omitempty"`
	Warnings []string `json:"warnings,omitempty"`

	// SQL that the user may want to run. canaryq never does.
	Cure       []string `json:"cure,omitempty"`
	Index      string   `json:"index,omitempty"`
	GroupIndex string   `json:"group_index,omitempty"`
	Trigger    string   `json:"trigger,omitempty"`

	options Options // With any choices that were kept from the stored mapping.
}

// A planner feeds an inference from the database, and checks what it decides.
type planner struct {
	inference

	db       DB
	survey   *survey.Survey
	adopted  map[string]mapping.Mapping
	plan     Plan
	again    bool            // The queue's stored mapping is the starting point.
	flagged  map[Role]string // Then, the columns that this call named.
	unread   string          // Why some question about the rows went unanswered.
	unscoped string          // The mapping's Where, had the user given none.
}

// Prepare works out a plan and changes nothing. adopted has the mappings that
// exist, by queue. If flags would help, the error is a *FlagError.
func Prepare(ctx context.Context, db DB, options Options, adopted map[string]mapping.Mapping) (Plan, error) {
	p := &planner{db: db, adopted: adopted}
	if stored, ok := adopted[options.Queue]; ok && options.Table == "" && options.Preset == "" {
		p.again, options.Table, options.Zone = true, stored.Table.SQL(), cmp.Or(options.Zone, stored.Zone)
		if options.Zone == "" && stored.Layout.Table != "" { // In the first format, no zone means that none was chosen.
			options.Zone = utc
		}
	}
	p.options = options
	err := p.run(ctx, p.openTable, p.keepChoices, p.chooseMode, p.takeScope, p.mapID, p.mapStatus, p.mapColumns, p.doubtKeptWrites, p.exclude, p.takeCanaries, p.mapWatching,
		p.refuseRivals, p.refuseFinishedRows, p.count, p.preview, p.audit)
	if err != nil {
		return Plan{}, err
	}
	for _, o := range p.overwrites {
		p.warn("%q will be overwritten, although %s. --%s none leaves it alone.", o.column, o.reason, o.role)
	}
	if p.unread != "" {
		p.warn("Some checks and counts of the rows were left out, as %s.", p.unread)
	}
	p.suggest()
	if p.mapping.Due == "" {
		p.plan.Unmapped = p.unmapped()
		p.mapping.Layout = mapping.Layout{Table: p.table.Identity, Columns: p.table.Numbers()}
	}
	p.plan.Queue, p.plan.Mapping, p.plan.Notes, p.plan.Warnings = options.Queue, p.mapping, p.notes, p.warnings
	p.plan.options = p.options
	return p.plan, nil
}

func (p *planner) run(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			if question, ok := errors.AsType[*FlagError](err); ok && p.unread != "" && p.groups == nil {
				question.Message += ". The rows were not used, as " + p.unread
			}
			return err
		}
	}
	return nil
}

// answered reports whether a question about the rows got an answer. Going
// without one is no error.
func (p *planner) answered(err error) (bool, error) {
	if unread, ok := errors.AsType[*survey.UnreadError](err); ok {
		p.unread = unread.Reason
		return false, nil
	}
	return err == nil, err
}

// blame turns a refusal of what the user gave into a stop.
func blame(err error, what string) error {
	if refused, ok := errors.AsType[*survey.RefusedError](err); ok {
		return stop("%s: %s", what, refused.Reason)
	}
	return err
}

func (p *planner) openTable(ctx context.Context) (err error) {
	o := p.options
	if o.Zone != "" && !strings.EqualFold(strings.TrimSpace(o.Zone), utc) {
		if p.mapping.Zone, err = survey.Zone(ctx, p.db, strings.TrimSpace(o.Zone)); err != nil {
			return blame(err, fmt.Sprintf("--zone %q", o.Zone))
		}
	}
	if p.plan.WorkerRole, err = catalog.ResolveRole(ctx, p.db, o.WorkerRole); err != nil {
		return err
	}
	if o.Table == "" {
		if o.Preset == "" || isNone(o.Preset) {
			return stop("name the table to adopt, or give --preset")
		}
		known, err := findPreset(o.Preset)
		if err != nil {
			return err
		}
		if o.Table, err = p.presetTable(ctx, known); err != nil {
			return err
		}
	}
	if p.mapping.Table, err = catalog.Resolve(ctx, p.db, o.Table); err != nil {
		return err
	}
	if p.mapping.Table.Schema == "canaryq" {
		return stop("%s is canaryq's own, and needs no adopting", p.mapping.Table)
	}
	settings := survey.Settings{Zone: p.mapping.Zone, Timeout: cmp.Or(o.ScanTimeout, DefaultScanTimeout)}
	if p.survey, err = survey.Open(ctx, p.db, p.mapping.Table, settings); err != nil {
		return err
	}
	p.table = p.survey.Table
	if stored := p.adopted[o.Queue]; stored.Table == p.mapping.Table {
		p.previous = stored
	}
	return nil
}

func (p *planner) takeScope(ctx context.Context) error {
	if p.options.Where == "" {
		return nil
	}
	where, err := p.survey.Condition(ctx, p.options.Where)
	p.mapping.Where = survey.All(p.mapping.Where, where)
	return blame(err, "--where must be one boolean expression over the table's columns")
}

func (p *planner) mapID(ctx context.Context) error {
	if err := p.inferID(); err != nil {
		return err
	}
	id := p.column(ID)
	if id.Class == survey.JSON {
		return stop("%q is JSON, and cannot be an id; name another column with --id", id.Name)
	}
	if id.Unique && id.NotNull || p.mapping.Watch { // A watcher writes nothing by id.
		return nil
	}
	distinct, err := p.survey.Identifies(ctx, id)
	answered, err := p.answered(err)
	switch {
	case !answered && err == nil:
		p.warn("%q has no unique key, and its values could not be checked. Rows that share an id would be taken for one job.", id.Name)
	case answered && !distinct:
		return stop("%q cannot be the id, as some of its values are repeated or NULL; name a unique column with --id", id.Name)
	case answered && !id.Unique:
		p.warn("%q has no unique key. Its values are unique now, and must stay so.", id.Name)
	}
	return err
}

func (p *planner) mapStatus(ctx context.Context) error {
	if p.mapping.Due != "" {
		return nil
	}
	if err := p.observe(ctx); err != nil {
		return err
	}
	if err := p.inferStatusColumn(); err != nil {
		return err
	}
	c := p.column(Status)
	if c.Name == "" && len(p.options.values())+len(p.options.Steps)+len(p.options.Other) > 0 {
		return stop("with --status none, leave out --ready, --running, --steps, --done, --failed and --other")
	}
	if c.Name != "" {
		if err := p.inferStatusValues(); err != nil {
			return err
		}
		if err := p.fitValues(ctx); err != nil {
			return err
		}
	}
	if err := p.mapZone(ctx); err != nil {
		return err
	}
	if err := p.readEvidence(ctx); err != nil || c.Name == "" || c.Class == survey.Timestamp {
		return err
	}
	if err := p.inferProgress(c); err != nil {
		return err
	}
	p.recordOthers(c)
	return p.fitValues(ctx)
}

// fitValues spells the statuses as their column prints them, and refuses those that it cannot hold.
func (p *planner) fitValues(ctx context.Context) error {
	c := p.column(Status)
	for _, v := range flaggedValues(&p.mapping.Status) {
		if v.flag == "other" && len(matches(p.known(c), *v.value)) > 0 {
			continue // It is never written.
		}
		fitted, err := p.survey.Fit(ctx, c, *v.value)
		if err != nil {
			return blame(err, fmt.Sprintf("--%s %q does not fit column %q", v.flag, *v.value, c.Name))
		}
		*v.value = fitted
	}
	return distinctValues(&p.mapping.Status) // 1 and 01 are now alike.
}

// observe reads the values of each column that might be the status.
func (p *planner) observe(ctx context.Context) error {
	data := map[string]observed{}
	for _, c := range p.worthReading() {
		var seen observed
		if c.References.Column != "" && (namedAsStatus(c) || c.Name == p.mapping.Status.Column) {
			keys, err := p.survey.Lookup(ctx, c)
			if ok, err := p.answered(err); err != nil {
				return err
			} else if ok && len(keys) <= survey.MaxValues {
				seen.lookup = keys
			}
		}
		values, err := p.survey.Values(ctx, c, p.mapping.Where)
		if ok, err := p.answered(err); !ok { // The other columns would fare no better.
			return err
		}
		seen.values = values
		data[c.Name] = seen
	}
	p.data = data
	return nil
}

func (p *planner) mapColumns(context.Context) error { return p.inferColumns() }
