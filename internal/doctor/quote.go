package doctor

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/internal/xslices"
)

// identifier quotes a name for SQL. Whatever a terminal would act on becomes an
// escape that PostgreSQL reads back, so the result is safe in a comment too.
func identifier(name string) string {
	name = strings.ReplaceAll(name, `"`, `""`)
	if printable(name) {
		return `"` + name + `"`
	}
	return `U&"` + escape(name, `\+%06X`) + `"`
}

// literal is identifier for a string.
func literal(value string) string {
	value = strings.ReplaceAll(value, `'`, `''`)
	if printable(value) && !strings.Contains(value, `\`) {
		return `'` + value + `'`
	}
	return `E'` + escape(value, `\U%08X`) + `'`
}

// dollarQuoted quotes printable text with a tag that the text cannot close.
func dollarQuoted(body, tag string) string {
	for strings.Contains(body, "$"+tag) {
		tag += "_"
	}
	return "$" + tag + "$" + body + "$" + tag + "$"
}

func qualified(r mapping.Relation) string { return identifier(r.Schema) + "." + identifier(r.Name) }

func identifiers(names []string) string { return strings.Join(xslices.Map(names, identifier), ", ") }

func grantee(role string) string {
	if role == public {
		return "PUBLIC"
	}
	return identifier(role)
}

func commandList(commands []command) string {
	return strings.Join(xslices.Map(commands, func(c command) string { return string(c) }), ", ")
}

func printable(s string) bool { return text.Printable(s) == s }

// escape also doubles each backslash.
func escape(s, format string) string {
	return text.Escape(strings.ReplaceAll(s, `\`, `\\`), func(r rune) string { return fmt.Sprintf(format, r) })
}

var plainName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

// shown is a name within a sentence, quoted only if it needs to be.
func shown(name string) string {
	if plainName.MatchString(name) {
		return name
	}
	return identifier(name)
}

func shownRelation(r mapping.Relation) string { return shown(r.Schema) + "." + shown(r.Name) }

// listLimit is how many names a sentence spells out.
const listLimit = 5

// named gives "policy a" or "policies a and b".
func named(thing string, names []string) string {
	return english.PluralWord(len(names), thing, "") + " " + list(xslices.Map(names, shown))
}

// list gives "a, b and c".
func list[T ~string](items []T) string {
	if len(items) > listLimit {
		items = append(slices.Clone(items[:listLimit]), T(fmt.Sprintf("%d more", len(items)-listLimit)))
	}
	return text.List(items, "and")
}
