package doctor

import (
	"regexp"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/xslices"
)

// An expression is the boolean skeleton of a canonical SQL expression.
type expression struct {
	operator operator
	operands []expression // For a choice: the condition, then both results.
	text     string       // The whole, without redundant parentheses.
}

type operator string

const (
	leaf   operator = ""
	or     operator = "or"
	and    operator = "and"
	choice operator = "case"
)

func parse(words []string) expression {
	for _, op := range []operator{or, and} {
		if parts := split(words, string(op)); len(parts) > 1 {
			return combine(op, parts)
		}
	}
	if inner, ok := enclosed(words, "(", ")"); ok && inner[0] != "select" {
		return parse(inner)
	}
	if inner, ok := enclosed(words, "case", "end"); ok && inner[0] == "when" {
		if parts := split(inner[1:], "when", "then", "else"); len(parts) == 3 {
			return combine(choice, parts)
		}
	}
	return expression{text: strings.Join(words, " ")}
}

func combine(op operator, parts [][]string) expression {
	operands := xslices.Map(parts, parse)
	texts := xslices.Map(operands, func(e expression) string { return e.text })
	return expression{operator: op, operands: operands, text: string(op) + " ( " + strings.Join(texts, " , ") + " )"}
}

func nesting(word string) int {
	switch word {
	case "(", "[", "case":
		return 1
	case ")", "]", "end":
		return -1
	}
	return 0
}

// split cuts words at the separators that are not nested.
func split(words []string, separators ...string) [][]string {
	var parts [][]string
	depth, start := 0, 0
	for i, w := range words {
		depth += nesting(w)
		if depth == 0 && slices.Contains(separators, w) {
			parts = append(parts, words[start:i])
			start = i + 1
		}
	}
	return append(parts, words[start:])
}

// enclosed returns what lies between the first word and the last, if they pair up.
func enclosed(words []string, first, last string) ([]string, bool) {
	end := len(words) - 1
	if end < 2 || words[0] != first || words[end] != last {
		return nil, false
	}
	depth := 0
	for _, w := range words[:end] {
		depth += nesting(w)
		if depth == 0 {
			return nil, false
		}
	}
	return words[1:end], true
}

// conjuncts returns the conditions that all hold when e does.
func (e expression) conjuncts() []expression {
	if e.operator != and {
		return []expression{e}
	}
	var all []expression
	for _, operand := range e.operands {
		all = append(all, operand.conjuncts()...)
	}
	return all
}

var (
	oneOfPattern  = regexp.MustCompile(`^(\S+) (?:=|in) (?:\( )?('\w*'(?: , '\w*')*)(?: \))?$`)
	flippedEquals = regexp.MustCompile(`^('\w*') = (\S+)$`)
)

// oneOf takes apart "subject = value" and "subject IN (values)".
func (e expression) oneOf() (subject string, values []string, ok bool) {
	if m := oneOfPattern.FindStringSubmatch(e.text); m != nil {
		return m[1], strings.Split(m[2], " , "), true
	}
	if m := flippedEquals.FindStringSubmatch(e.text); m != nil {
		return m[2], m[1:2], true
	}
	return "", nil, false
}

func (e expression) mentions(words string) bool {
	return strings.Contains(" "+e.text+" ", " "+words+" ")
}
