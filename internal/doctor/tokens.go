package doctor

import (
	"encoding/hex"
	"regexp"
	"slices"
	"strings"
)

// The SQL here is as PostgreSQL prints it, so it has no comments, and only plain strings.
var tokenPattern = regexp.MustCompile(`(?s)\s+|'(?:[^']|'')*'|"(?:[^"]|"")*"|[\pL_][\pL\pN_$]*|\d+(?:\.\d+)?|::|[<>=!]+|.`)

// unquote returns what a token holds, if it is quoted with mark.
func unquote(token, mark string) (string, bool) {
	if len(token) < 2 || !strings.HasPrefix(token, mark) {
		return "", false
	}
	return strings.ReplaceAll(token[1:len(token)-1], mark+mark, mark), true
}

// oneLine rewrites an expression as printable text with the same meaning.
func oneLine(sql string) string {
	return strings.TrimSpace(tokenPattern.ReplaceAllStringFunc(sql, func(token string) string {
		value, isString := unquote(token, `'`)
		name, isName := unquote(token, `"`)
		switch {
		case isString:
			return literal(value)
		case isName:
			return identifier(name)
		case strings.TrimSpace(token) == "" || !printable(token):
			return " "
		}
		return token
	}))
}

// keywords are the words that mean something to the grader, so that a column
// with such a name must keep its quotes.
var keywords = strings.Fields("true false null and or not in is any array case when then else end " +
	"user current_user current_role")

// constant and word spell values in hex, so that no pattern matches inside one.
func constant(value string) string { return "'" + hex.EncodeToString([]byte(value)) + "'" }

func word(name string) string {
	if plainName.MatchString(name) && !slices.Contains(keywords, name) {
		return name
	}
	return `"` + hex.EncodeToString([]byte(name)) + `"`
}

func valueOf(constant string) string {
	value, _ := hex.DecodeString(strings.Trim(constant, "'")) // Made by constant, so it is hex.
	return string(value)
}

// rewrites undo what PostgreSQL adds when it stores an expression.
var rewrites = []struct {
	pattern *regexp.Regexp
	with    string
}{
	{regexp.MustCompile(`(') :: \S+(?: \. \S+)?(?: varying| precision| with(?:out)? time zone)? `), "$1 "},
	{regexp.MustCompile(` :: (?:text|name)(?: \[ \])? `), " "},
	{regexp.MustCompile(` \( ([^ ()]+) \) `), " $1 "},
	{regexp.MustCompile(` \( (array \[ [^][]* \]) \) `), " $1 "},
	{regexp.MustCompile(` = any array \[ ([^][]*) \] `), " in ( $1 ) "},
}

// canonical spells an expression one way: words and symbols, each between spaces.
func canonical(sql string) string {
	var words []string
	for _, token := range tokenPattern.FindAllString(sql, -1) {
		value, isString := unquote(token, `'`)
		name, isName := unquote(token, `"`)
		switch {
		case isString:
			words = append(words, constant(value))
		case isName:
			words = append(words, word(name))
		case token[0] >= '0' && token[0] <= '9':
			words = append(words, constant(token))
		case strings.TrimSpace(token) != "":
			words = append(words, strings.ToLower(token))
		}
	}
	return simplified(words)
}

func simplified(words []string) string {
	text := " " + strings.Join(words, " ") + " "
	for before := ""; before != text; {
		before = text
		for _, r := range rewrites {
			text = r.pattern.ReplaceAllString(text, r.with)
		}
	}
	return text
}
