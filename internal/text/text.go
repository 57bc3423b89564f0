// Package text makes users' text safe to store and to show, and words numbers for people.
package text

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/canaryq/canaryq/internal/xslices"
)

const ellipsis = "…"

// Trim returns valid UTF-8 without NUL bytes, which PostgreSQL refuses, cut to
// at most limit bytes.
func Trim(s string, limit int) string {
	if len(s) > limit {
		s = s[:limit] + ellipsis // Still too long, and megabytes are not scanned.
	}
	s = strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
	if len(s) <= limit {
		return s
	}
	if limit < len(ellipsis) {
		return ""
	}
	end := limit - len(ellipsis)
	for !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + ellipsis
}

// Printable spells out, as Go escapes, whatever a terminal would act on and not
// show. The result is one line.
func Printable(s string) string {
	return Escape(s, func(r rune) string { return strings.Trim(strconv.QuoteRune(r), "'") })
}

// Escape is Printable with other escapes.
func Escape(s string, spell func(rune) string) string {
	var out strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(spell(r))
		}
	}
	return out.String()
}

// Squeeze drops letter case and white space.
func Squeeze(s string) string { return strings.ToLower(strings.Join(strings.Fields(s), "")) }

// PrintableLines is Printable for text whose line breaks are meant.
func PrintableLines(s string) string {
	return strings.Join(xslices.Map(strings.Split(s, "\n"), Printable), "\n")
}
