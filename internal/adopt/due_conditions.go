package adopt

import (
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// askAboutOtherDelays covers what may hold a row back, and is in no form that a
// mapping reads. The answer is a condition for the queue's scope.
func (p *planner) askAboutOtherDelays() {
	if isNone(p.options.Columns[RunAt]) {
		return
	}
	for _, c := range p.free() {
		if c.holdsTimes || mapping.NamedForAnEnd(c.Name) {
			continue
		}
		var answers []Answer
		for _, due := range p.dueConditions(c) {
			answers = append(answers, answer("no row runs until this condition holds",
				"--where", survey.All(p.options.Where, "coalesce("+due+", true)"), "--ignore", listValue(c.Name)))
		}
		question := "%q may say when a row is due, and is of type %s; must a row wait for it"
		if len(answers) == 0 {
			if c.mayBeRunTime() || !p.seemsToSayWhenDue(c) {
				continue
			}
			question += "; if so, add the condition with --where"
		}
		p.ask(append(answers, neverWait(c)), question, c.Name, c.Type)
	}
}

// seemsToSayWhenDue goes by the rows, and by the name too while the user has named no run time.
func (p *planner) seemsToSayWhenDue(c *column) bool {
	return c.untried.Future > 0 && c.done.Future == 0 && !c.mayBeRunTime() || p.namedRunTime(c) >= 0 && p.options.Columns[RunAt] == ""
}

// dueConditions returns SQL that is false while the column holds a row back, one for each way to read it.
func (p *planner) dueConditions(c *column) []string {
	name := mapping.Quote(c.Name)
	day := p.dueDay()
	text := "nullif(btrim(" + name + "), '')" // A blank would fail every read.
	switch {
	case day != "" && c.Class == survey.TimeOfDay:
		return []string{mapping.Quote(day) + " + " + name + " <= now()"}
	case day != "" && c.all.Clock > 0 && c.all.Clock == c.all.Filled:
		return []string{mapping.Quote(day) + " + " + text + "::time <= now()"}
	case !p.seemsToSayWhenDue(c):
		return p.delayConditions(c)
	case c.Class == survey.Text && c.all.Epoch > c.all.Dated:
		return []string{survey.EpochTextSQL(name) + " <= now()"}
	case c.Class == survey.Text && c.all.Dated == c.all.Filled:
		return []string{text + "::timestamptz <= now()"}
	case c.Class == survey.TimeRange:
		return []string{"lower(" + name + ") <= now()"}
	case c.holdsDayNumbers():
		return []string{name + " <= " + survey.DayNumberSQL}
	}
	return nil
}

var (
	delayWords = vocab(`delay wait defer postpone snooze`)
	// These name a length of time that does not run from when the row was made.
	otherSpanWords = vocab(`retry backoff max lease lock duration length elapsed every period frequency`)
	spanUnits      = []struct {
		name  string
		words vocabulary
	}{
		{"second", vocab(`s sec secs second seconds`)}, {"millisecond", vocab(`ms millis milliseconds`)},
		{"minute", vocab(`min mins minute minutes`)}, {"hour", vocab(`h hr hrs hour hours`)}, {"day", vocab(`day days`)},
	}
)

// delayConditions reads the column as a delay from when the row was made. A
// number is in the unit that its name gives, or else in any.
func (p *planner) delayConditions(c *column) []string {
	if p.mapping.RunAt != "" || p.created == "" || c.untried.Filled == c.untried.Zero ||
		otherSpanWords.inside(c.Name) || key(c.Name) == "retrydelay" {
		return nil
	}
	sum := mapping.Quote(p.created) + " + " + mapping.Quote(c.Name)
	if c.BaseType == "interval" {
		return []string{sum + " <= now()"}
	}
	if !c.IsNumeric() || !delayWords.inside(c.Name) {
		return nil
	}
	var conditions []string
	for _, unit := range spanUnits {
		conditions = append(conditions, sum+" * interval '1 "+unit.name+"' <= now()")
		if unit.words.inside(c.Name) {
			return conditions[len(conditions)-1:]
		}
	}
	return conditions
}

// holdsDayNumbers reports whether every value reads as a date, as 20300131 does.
func (c *column) holdsDayNumbers() bool {
	isDay := func(n float64) bool {
		month := int(n) / 100 % 100
		day := int(n) % 100
		return n >= 19900101 && n <= survey.LastDayNumber && month >= 1 && month <= 12 && day >= 1 && day <= 31
	}
	return c.Class == survey.Integer && !c.PrimaryKey && !c.IsForeignKey() && isDay(c.all.Min) && isDay(c.all.Max)
}

// dueDay returns a date that rows wait for, if there is one. By itself it lets them run from midnight.
func (p *planner) dueDay() string {
	day, _ := xslices.Find(dueTimes(p.mapping), func(t mapping.Time) bool { return t.Unit == mapping.Day })
	return day.Column
}
