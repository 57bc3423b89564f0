package doctor

import (
	"encoding/hex"
	"regexp"
	"slices"
	"strings"
)

var (
	nextToken = regexp.MustCompile(`(?s)^(?:\s+|--[^\r\n]*|/\*.*?\*/` +
		`|[eE]'(?:[^'\\]|\\.|'')*'|'(?:[^']|'')*'|"(?:[^"]|"")*"` +
		`|[\pL_][\pL\pN_$]*|\d+(?:\.\d+)?|::|[<>=!]+|.)`)
	dollarTag   = regexp.MustCompile(`^\$(?:[\pL_][\pL\pN_]*)?\$`)
	escapedRune = regexp.MustCompile(`(?s)\\.`)
)

// tokens splits SQL. White space and comments become " ", and a dollar-quoted
// string becomes an ordinary one.
func tokens(sql string) []string {
	var out []string
	for sql != "" {
		if tag := dollarTag.FindString(sql); tag != "" {
			var body string
			body, sql, _ = strings.Cut(sql[len(tag):], tag)
			out = append(out, "'"+strings.ReplaceAll(body, "'", "''")+"'")
			continue
		}
		token := nextToken.FindString(sql)
		sql = sql[len(token):]
		if strings.TrimSpace(token) == "" || strings.HasPrefix(token, "--") || strings.HasPrefix(token, "/*") {
			token = " "
		}
		out = append(out, token)
	}
	return out
}

// unquote returns what a token holds, if it is quoted with mark.
func unquote(token, mark string) (string, bool) {
	if len(token) < 2 || !strings.HasPrefix(token, mark) {
		return "", false
	}
	return strings.ReplaceAll(token[1:len(token)-1], mark+mark, mark), true
}

// oneLine rewrites an expression as printable text with the same meaning.
func oneLine(sql string) string {
	var out strings.Builder
	for _, token := range tokens(sql) {
		if !printable(token) {
			token = respelled(token)
		}
		out.WriteString(token)
	}
	return strings.TrimSpace(out.String())
}

func respelled(token string) string {
	if value, ok := unquote(token, `'`); ok {
		return literal(value)
	}
	if name, ok := unquote(token, `"`); ok {
		return identifier(name)
	}
	// In an E'' string, a backslash before a line break stands for the break.
	token = escapedRune.ReplaceAllStringFunc(token, func(pair string) string {
		if printable(pair) {
			return pair
		}
		return pair[1:]
	})
	return escape(token, `\U%08X`)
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
	{regexp.MustCompile(` pg_catalog \. `), " "},
	{regexp.MustCompile(` != `), " <> "},
	{regexp.MustCompile(`(') :: \S+(?: \. \S+)?(?: varying| precision| with(?:out)? time zone)? `), "$1 "},
	{regexp.MustCompile(` :: (?:text|name)(?: \[ \])? `), " "},
	{regexp.MustCompile(` \( ([^ ()]+) \) `), " $1 "},
	{regexp.MustCompile(` \( (array \[ [^][]* \]) \) `), " $1 "},
	{regexp.MustCompile(` = any array \[ ([^][]*) \] `), " in ( $1 ) "},
}

// canonical spells an expression one way, whether a person typed it or
// PostgreSQL stored it: words and symbols, each between spaces.
func canonical(sql string) string {
	var words []string
	for _, token := range tokens(sql) {
		value, isString := unquote(token, `'`)
		name, isName := unquote(token, `"`)
		switch {
		case isString:
			words = append(words, constant(value))
		case isName:
			words = append(words, word(name))
		case token[0] >= '0' && token[0] <= '9':
			words = append(words, constant(token))
		case len(token) > 1 && token[1] == '\'':
			words = append(words, "e"+word(token)) // An E'' string equals only itself.
		case token != " ":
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
