package adopt

import (
	"context"
	"fmt"
	"strings"

	"github.com/canaryq/canaryq/internal/store/catalog"
	"github.com/canaryq/canaryq/internal/store/survey"
)

// takeCanaries refuses a canary that would be reported missing at once.
func (p *planner) takeCanaries(ctx context.Context) (err error) {
	if typed := p.options.CanaryID; typed != "" {
		id := p.column(ID)
		if p.mapping.CanaryID, err = p.survey.Fit(ctx, id, strings.TrimSpace(typed)); err != nil {
			return flagRefused(err, fmt.Sprintf("--canary-id %q does not fit column %q", typed, id.Name))
		}
		found, err := p.countRows(ctx, id.Equals(p.mapping.CanaryID))
		if err != nil {
			return err
		}
		if found != nil && *found == 0 {
			return refuse("--canary-id: no row has %s %q; insert the canary first", id.Name, p.mapping.CanaryID)
		}
	}
	if p.options.CanaryTable == "" {
		return nil
	}
	if p.mapping.CanaryTable, err = catalog.Resolve(ctx, p.db, p.options.CanaryTable); err != nil {
		return fmt.Errorf("--canary-table: %w", err)
	}
	canary, err := survey.Open(ctx, p.db, p.mapping.CanaryTable, p.survey.Settings)
	if err != nil {
		return err
	}
	found, err := canary.HasRows(ctx)
	if ok, err := p.answered(err); !ok || found {
		return err
	}
	return refuse("--canary-table: %s is empty; insert a row first", p.mapping.CanaryTable)
}
