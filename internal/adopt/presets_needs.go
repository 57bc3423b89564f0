package adopt

import (
	"context"
	"slices"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
)

// LibraryNeeds returns what the workers of a table need, if a preset recognises
// it. It only reads the catalog, and needs no mapping.
func LibraryNeeds(ctx context.Context, db survey.DB, table mapping.Relation) (mapping.Needs, error) {
	s, err := survey.Open(ctx, db, table, survey.Settings{Timeout: DefaultScanTimeout})
	if err != nil {
		return mapping.Needs{}, err
	}
	i := slices.IndexFunc(presets, func(known preset) bool { return known.recognises(s.Table) })
	if i < 0 {
		return mapping.Needs{}, nil
	}
	return presets[i].on(s.Table).Needs, nil
}
