package text

import (
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// Shell joins words into a command line that a shell splits into the same words.
func Shell(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		switch {
		case plainWord.MatchString(word):
			quoted[i] = word
		case Printable(word) == word && !strings.Contains(word, "`"):
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		default:
			// The shell undoes these escapes. The terminal acts on none of them, and no backtick ends the quoted command early.
			quoted[i] = "$'" + Printable(strings.NewReplacer(`\`, `\\`, `'`, `\'`, "`", `\x60`).Replace(word)) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
