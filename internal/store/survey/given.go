package survey

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/xslices"
)

// token matches the parts of an expression as PostgreSQL prints it: a string, a name, a cast to one, or a bracket.
var token = regexp.MustCompile(`'(?:[^']|'')*'|(?:::)?(?:"(?:[^"]|"")*"|[\pL_][\pL\d_$]*)|[()]`)

// Mentions returns the table's columns that an expression names.
func (t Table) Mentions(expression string) []Column {
	tokens := token.FindAllString(expression, -1)
	return xslices.Filter(t.Columns, func(c Column) bool {
		return slices.Contains(tokens, c.Name) || slices.Contains(tokens, mapping.Quote(c.Name))
	})
}

// Given returns what is left of a condition in a row of which some columns are known: "true", "false", or a condition
// on the others. Each known value is SQL. A part that comes to NULL counts as ifNull, which is true in a CHECK.
func (s *Survey) Given(condition string, known map[string]string, ifNull bool) string {
	operator, operands := split(condition)
	if operator != "" {
		neutral := strconv.FormatBool(operator == "AND")
		left := xslices.Map(operands, func(operand string) string { return s.Given(operand, known, ifNull) })
		left = xslices.Filter(left, func(operand string) bool { return operand != neutral })
		if decisive := strconv.FormatBool(operator == "OR"); slices.Contains(left, decisive) {
			return decisive
		}
		if len(left) == 0 {
			return neutral
		}
		return "(" + strings.Join(left, " "+operator+" ") + ")"
	}
	var row []string
	for _, c := range s.Table.Mentions(condition) {
		if known[c.Name] == "" {
			return condition
		}
		row = append(row, fmt.Sprintf("(%s)::%s AS %s", known[c.Name], c.Type, mapping.Quote(c.Name)))
	}
	holds, err := query[bool](s.Reader, s.owner,
		fmt.Sprintf(`SELECT coalesce(%s, %t) FROM (SELECT %s) cq_row`, condition, ifNull, strings.Join(row, ", ")))
	if err != nil { // As when a view lacks one of its table's columns.
		s.refusal(err)
		return condition
	}
	return strconv.FormatBool(holds)
}

// split returns the operands of an expression's outermost AND or OR, if it is one.
func split(expression string) (operator string, operands []string) {
	depth, start := 0, 1
	for _, at := range token.FindAllStringIndex(expression, -1) {
		switch word := expression[at[0]:at[1]]; {
		case word == "(" && (depth > 0 || at[0] == 0):
			depth++
		case depth == 0:
			return "", nil
		case word == ")":
			depth--
		case depth == 1 && (word == "AND" || word == "OR"):
			operator = word
			operands = append(operands, strings.TrimSpace(expression[start:at[0]]))
			start = at[1]
		}
	}
	if operator == "" {
		return "", nil
	}
	return operator, append(operands, strings.TrimSpace(expression[start:len(expression)-1]))
}
