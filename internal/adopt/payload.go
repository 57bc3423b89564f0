package adopt

import (
	"slices"

	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// addressed reports whether rows are messages to someone, whose text alone is
// not enough for a handler.
func (in *inference) addressed() bool {
	return slices.ContainsFunc(in.table.Columns, func(c survey.Column) bool {
		return vocab(`to recipient recipients email phone address msisdn`).inside(c.Name) && c.Class != survey.Timestamp
	})
}

func (in *inference) payloadCandidates(columns []survey.Column) []survey.Column {
	tiers := rule(Payload).names
	columns = xslices.Filter(columns, func(c survey.Column) bool { return !resultWords.inside(c.Name) })
	structured := xslices.Filter(columns, func(c survey.Column) bool { return c.Class != survey.Text })
	if found := in.bestCalled(columns, tiers[:1]); found != nil {
		return found
	}
	if found := in.bestCalled(structured, tiers); found != nil {
		return found
	}
	// Such as render_params or inputData.
	for _, v := range tiers {
		if found := xslices.Filter(structured, func(c survey.Column) bool { return v.inside(c.Name) && !vocab(`meta extra trace`).inside(c.Name) }); found != nil {
			return found
		}
	}
	if found := xslices.Filter(columns, func(c survey.Column) bool {
		return in.called(tiers[1])(c) || vocab(`payload json serialized serialised`).inside(c.Name) && !vocab(`type format id url`).inside(c.Name)
	}); found != nil {
		return found
	}
	if found := xslices.Filter(columns, in.called(vocab(`data body content contents message msg`))); found != nil && !in.addressed() {
		return found
	}
	// A nullable column of an unknown name may as well be for the result.
	return xslices.Filter(structured, func(c survey.Column) bool {
		return c.NotNull && c.Class == survey.JSON && !vocab(`meta metadata headers tags labels extra log logs history`).inside(c.Name)
	})
}
