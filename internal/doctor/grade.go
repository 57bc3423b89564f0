package doctor

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/canaryq/canaryq/internal/xslices"
)

// A grade is how many of a queue's rows an expression lets through. Grades are
// ordered, so that OR is max and AND is min.
type grade int

const (
	noRows grade = iota
	contextOnly
	someRows
	unknownRows // It may or may not cover the scope.
	allRows
)

func (g grade) access() Access {
	return [...]Access{None, NeedsContext, Conditional, Conditional, Full}[g]
}

// A grader grades expressions as one role's plain connection would meet them.
type grader struct {
	caller   string
	role     Role
	settings map[string]string
	calls    []Function
	scoped   bool
	known    []expression // What holds for each row in scope.
}

var (
	settingCall = regexp.MustCompile(`\bcurrent_setting (?:('\w*')|\( ('\w*') , \w+ \))`)
	contextCall = regexp.MustCompile(`(?:^| )(?:current_setting|auth \. (?:uid|jwt|role|email) \()`)
	// Such a test may hold exactly because there is no context.
	allowsAbsence = regexp.MustCompile(`(?:^| )(?:is null|is distinct|is not true|coalesce|case|or)(?: |$)|^not `)
	differs       = regexp.MustCompile(`^('\w*') <> ('\w*')$`)
	hasRole       = regexp.MustCompile(`^pg_has_role \( (?:('\w*') , )?('\w*') , ('\w*') \)$`)
)

// read parses SQL, with the role's name and settings filled in.
func (g grader) read(sql string) expression {
	text := settingCall.ReplaceAllStringFunc(canonical(sql), func(call string) string {
		m := settingCall.FindStringSubmatch(call)
		if value, ok := g.settings[strings.ToLower(valueOf(m[1]+m[2]))]; ok {
			return constant(value)
		}
		return call
	})
	words := strings.Fields(text)
	for i, w := range words {
		if w == "current_user" || w == "current_role" || w == "user" {
			words[i] = constant(g.caller)
		}
	}
	return parse(strings.Fields(simplified(words)))
}

// cases splits a scope such as "tenant IN (a, b)" into one grader per value,
// since a different policy may cover each.
func (g grader) cases() []grader {
	for i, condition := range g.known {
		if subject, values, ok := condition.oneOf(); ok && len(values) > 1 {
			return xslices.Map(values, func(value string) grader {
				one := g
				one.known = slices.Concat([]expression{{text: subject + " = " + value}}, g.known[:i], g.known[i+1:])
				return one
			})
		}
	}
	return []grader{g}
}

func (g grader) grade(e expression) grade {
	if slices.ContainsFunc(g.known, func(k expression) bool { return k.text == e.text }) {
		return allRows
	}
	if e.operator == leaf {
		return g.gradeLeaf(e)
	}
	grades := xslices.Map(e.operands, g.grade)
	if e.operator == or {
		return slices.Max(grades)
	}
	if e.operator == and {
		return slices.Min(grades)
	}
	condition, then, otherwise := grades[0], grades[1], grades[2]
	switch condition {
	case allRows:
		return then
	case noRows:
		return otherwise
	default:
		return max(min(condition, then), min(then, otherwise), min(otherwise, g.undecided()))
	}
}

func (g grader) gradeLeaf(e expression) grade {
	if holds, ok := g.decide(e); ok {
		if holds {
			return allRows
		}
		return noRows
	}
	if g.needsContext(e) {
		return contextOnly
	}
	if subject, allowed, ok := e.oneOf(); ok {
		for _, condition := range g.known {
			if column, wanted, ok := condition.oneOf(); ok && column == subject {
				return compare(wanted, allowed)
			}
		}
	}
	return g.undecided()
}

func (g grader) undecided() grade {
	if g.scoped {
		return unknownRows
	}
	return someRows
}

// decide evaluates a condition that depends on no row.
func (g grader) decide(e expression) (holds, ok bool) {
	if e.text == "true" || e.text == "false" || e.text == "null :: boolean" {
		return e.text == "true", true
	}
	if subject, values, ok := e.oneOf(); ok && subject[0] == '\'' {
		return slices.Contains(values, subject), true
	}
	if m := differs.FindStringSubmatch(e.text); m != nil {
		return m[1] != m[2], true
	}
	if m := hasRole.FindStringSubmatch(e.text); m != nil && (m[1] == "" || valueOf(m[1]) == g.caller) {
		group := valueOf(m[2])
		switch strings.ToLower(valueOf(m[3])) {
		case "usage":
			return g.role.inherits(group), true
		case "member":
			return slices.ContainsFunc(g.role.Groups, func(in Group) bool { return in.Name == group }), true
		}
	}
	return false, false
}

// compare grades a policy's values against the scope's.
func compare(wanted, allowed []string) grade {
	result := allRows
	for _, value := range wanted {
		if slices.Contains(allowed, value) {
			continue
		}
		if !slices.ContainsFunc(allowed, func(other string) bool { return alike(valueOf(value), valueOf(other)) }) {
			return someRows
		}
		result = unknownRows
	}
	return result
}

// alike reports whether two spellings may be one value, as in a uuid or a number.
func alike(a, b string) bool {
	x, errA := strconv.ParseFloat(a, 64)
	y, errB := strconv.ParseFloat(b, 64)
	return strings.EqualFold(a, b) || errA == nil && errB == nil && x == y
}

func (g grader) needsContext(e expression) bool {
	reads := contextCall.MatchString(e.text) ||
		slices.ContainsFunc(g.calls, func(f Function) bool { return f.ReadsContext && e.mentions(word(f.Name)) })
	return reads && !allowsAbsence.MatchString(e.text)
}

// raises reports whether the expression fails outright without a context. An OR
// does not prevent that, because the planner evaluates both sides for its estimates.
func (g grader) raises(e expression) bool {
	if e.operator == choice && g.grade(e.operands[0]) == allRows {
		return g.raises(e.operands[1])
	}
	if e.operator != leaf {
		return slices.ContainsFunc(e.operands, g.raises)
	}
	for _, m := range settingCall.FindAllStringSubmatch(e.text, -1) {
		if strings.Contains(valueOf(m[1]), ".") {
			return true
		}
	}
	return slices.ContainsFunc(g.calls, func(f Function) bool { return f.Raises && e.mentions(word(f.Name)) })
}
