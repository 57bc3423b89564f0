package adopt

import (
	"regexp"
	"slices"
	"strings"
)

var (
	wordBoundary = regexp.MustCompile(`(\p{Ll}|\d)(\p{Lu})|(\p{Lu})(\p{Lu}\p{Ll})`)
	wordPattern  = regexp.MustCompile(`[\p{L}\d]+`)
)

// words splits a name in snake, camel or any other case, and lowers it.
func words(name string) []string {
	return wordPattern.FindAllString(strings.ToLower(wordBoundary.ReplaceAllString(name, "$1$3 $2$4")), -1)
}

// joinedName matches what PostgreSQL makes of an unquoted processedAt or isSent.
var joinedName = regexp.MustCompile(`^(is|date)?([a-z]{2,}?)(at|on|date|time)?(utc)?$`)

// core returns "processed" for processedat, and any other name as it is.
func core(name string) string { return joinedName.ReplaceAllString(name, "$2") }

// key makes IN_PROGRESS, inProgress and in-progress alike.
func key(name string) string { return strings.Join(words(name), "") }

// akin makes scan, scans and scanned alike, roughly.
func akin(a, b string) bool { return a[:min(len(a), 4)] == b[:min(len(b), 4)] }

// A vocabulary is a set of keys.
type vocabulary []string

func vocab(keys string) vocabulary { return strings.Fields(keys) }

func (v vocabulary) has(name string) bool { return slices.Contains(v, key(name)) }

// inside reports whether any word of name is in the vocabulary.
func (v vocabulary) inside(name string) bool { return slices.ContainsFunc(words(name), v.has) }
