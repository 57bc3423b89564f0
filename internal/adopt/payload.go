package adopt

import (
	"slices"

	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// addressed reports whether rows are messages to someone, whose text alone is
// not enough for a handler.
func (p *planner) addressed() bool {
	return slices.ContainsFunc(p.columns, func(c *column) bool {
		return vocab(`to recipient recipients email phone address msisdn`).inside(c.Name) && c.Class != survey.Timestamp
	})
}

func (p *planner) payloadCandidates(columns []*column) []*column {
	tiers := rule(Payload).names
	columns = xslices.Filter(columns, func(c *column) bool { return !resultWords.inside(c.Name) })
	tests := []func(*column) bool{p.called(tiers[0])}
	for _, v := range tiers {
		tests = append(tests, func(c *column) bool { return c.Class != survey.Text && p.called(v)(c) })
	}
	for _, v := range tiers { // Such as render_params or inputData.
		tests = append(tests, func(c *column) bool {
			return c.Class != survey.Text && v.inside(c.Name) && !vocab(`meta extra trace`).inside(c.Name)
		})
	}
	return xslices.FilterFirst(columns, append(tests, func(c *column) bool {
		return p.called(tiers[1])(c) ||
			vocab(`payload json serialized serialised`).inside(c.Name) && !vocab(`type format id url`).inside(c.Name)
	}, func(c *column) bool {
		return p.called(vocab(`data body content contents message msg`))(c) && !p.addressed()
	}, func(c *column) bool {
		// A nullable column of an unknown name may as well be for the result.
		return c.NotNull && c.Class == survey.JSON && !vocab(`meta metadata headers tags labels extra log logs history`).inside(c.Name)
	})...)
}
