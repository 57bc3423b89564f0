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
	Fix        []string `json:"cure,omitempty"`
	Index      string   `json:"index,omitempty"`
	GroupIndex string   `json:"group_index,omitempty"`
	Trigger    string   `json:"trigger,omitempty"`

	options Options // With any choices that were kept from the stored mapping.
}

// A planner feeds an inference from the database, and checks what it decides.
type planner struct {
	inference

	db            DB
	survey        *survey.Survey
	adopted       map[string]mapping.Mapping
	plan          Plan
	readopting    bool            // The queue's stored mapping is the starting point.
	flagged       map[Role]string // When readopting, the columns that this call named.
	unread        string          // Why some question about the rows went unanswered.
	inferredScope string          // The mapping's Where, had the user given none.
}

// Prepare works out a plan and changes nothing. adopted has the mappings that
// exist, by queue. If flags would help, the error is a *FlagError.
func Prepare(ctx context.Context, db DB, options Options, adopted map[string]mapping.Mapping) (Plan, error) {
	p := &planner{db: db, adopted: adopted}
	if stored, ok := adopted[options.Queue]; ok && options.Table == "" && options.Preset == "" {
		p.readopting = true
		options.Table = stored.Table.SQL()
		options.Zone = cmp.Or(options.Zone, stored.Zone)
		if options.Zone == "" && stored.Layout.Table != "" { // In the first format, no zone means that none was chosen.
			options.Zone = utc
		}
	}
	p.options = options
	err := p.run(ctx,
		p.openTable, p.keepChoices, p.chooseMode, p.takeScope, // Read the options.
		p.mapID, p.mapStatus, p.mapColumns, p.confirmKeptWrites, p.exclude, p.takeCanaries, p.mapWatching, // Build the mapping.
		p.refuseConflicts, p.refuseFinishedRows, // Check it against the other queues and the rows.
		p.count, p.preview, p.audit, // Say what it would do.
	)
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
	p.plan.Queue = options.Queue
	p.plan.Mapping = p.mapping
	p.plan.Notes = p.notes
	p.plan.Warnings = p.warnings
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

// flagRefused turns PostgreSQL's refusal of a flag's value into a [FlagError] that names the flag.
func flagRefused(err error, what string) error {
	if refused, ok := errors.AsType[*survey.RefusedError](err); ok {
		return refuse("%s: %s", what, refused.Reason)
	}
	return err
}

func (p *planner) openTable(ctx context.Context) (err error) {
	o := p.options
	if o.Zone != "" && !strings.EqualFold(strings.TrimSpace(o.Zone), utc) {
		if p.mapping.Zone, err = survey.Zone(ctx, p.db, strings.TrimSpace(o.Zone)); err != nil {
			return flagRefused(err, fmt.Sprintf("--zone %q", o.Zone))
		}
	}
	if p.plan.WorkerRole, err = catalog.ResolveRole(ctx, p.db, o.WorkerRole); err != nil {
		return err
	}
	if o.Table == "" {
		if o.Preset == "" || isNone(o.Preset) {
			return refuse("name the table to adopt, or give --preset")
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
		return refuse("%s is canaryq's own, and needs no adopting", p.mapping.Table)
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
	return flagRefused(err, "--where must be one boolean expression over the table's columns")
}

func (p *planner) mapColumns(context.Context) error { return p.inferColumns() }
