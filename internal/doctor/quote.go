package doctor

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/canaryq/canaryq/internal/store/mapping"
)

// identifier quotes a name for SQL. Whatever a terminal would act on becomes an
// escape that PostgreSQL reads back, so the result is safe in a comment too.
func identifier(name string) string {
	name = strings.ReplaceAll(name, `"`, `""`)
	if printable(name) {
		return `"` + name + `"`
	}
	return `U&"` + escape(strings.ReplaceAll(name, `\`, `\\`), `\+%06X`) + `"`
}

// literal is identifier for a string.
func literal(value string) string {
	value = strings.ReplaceAll(value, `'`, `''`)
	if printable(value) && !strings.Contains(value, `\`) {
		return `'` + value + `'`
	}
	return `E'` + escape(strings.ReplaceAll(value, `\`, `\\`), `\U%08X`) + `'`
}

// dollarQuoted quotes printable text with a tag that the text cannot close.
func dollarQuoted(body, tag string) string {
	for strings.Contains(body, "$"+tag) {
		tag += "_"
	}
	return "$" + tag + "$" + body + "$" + tag + "$"
}

func qualified(r mapping.Relation) string { return identifier(r.Schema) + "." + identifier(r.Name) }

func identifiers(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = identifier(name)
	}
	return strings.Join(quoted, ", ")
}

func printable(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsGraphic(r) })
}

func escape(s, format string) string {
	var out strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, format, r)
		}
	}
	return out.String()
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
func named(one, many string, names []string) string {
	words := make([]string, len(names))
	for i, name := range names {
		words[i] = shown(name)
	}
	return plural(len(names), one, many) + " " + list(words)
}

func plural(n int, one, many string) string {
	if n == 1 {
		return one
	}
	return many
}

// list gives "a, b and c".
func list[T ~string](items []T) string {
	var words []string
	for _, item := range items[:min(len(items), listLimit)] {
		words = append(words, string(item))
	}
	if len(items) > listLimit {
		words = append(words, fmt.Sprintf("%d more", len(items)-listLimit))
	}
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " and " + words[last]
	}
	return strings.Join(words, "")
}
