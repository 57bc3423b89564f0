package main

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/queue"
)

// The packages whose messages reach an alert, `status` or `why`.
var advisers = []string{"queue", "starter", "workflows", "internal/health", "worker/internal/supervisor", "internal/alert"}

var (
	quotedCommand = regexp.MustCompile("`canaryq ([a-z][^`]*)`")
	formatVerb    = regexp.MustCompile(`%(\[\d\])?[a-z]`)
)

func TestEveryCommandInAdviceWorksWhenPasted(t *testing.T) {
	found := 0
	for _, folder := range advisers {
		require.NoError(t, filepath.WalkDir(filepath.Join("..", "..", folder), func(path string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") || filepath.Base(path) == "commands.go" {
				return err
			}
			for _, message := range messagesIn(t, path) {
				for _, quoted := range quotedCommand.FindAllStringSubmatch(queue.Address(message, "mail"), -1) {
					found++
					assert.NoError(t, parseCommand(strings.Fields(quoted[1])), "%s: %s", path, quoted[0])
				}
			}
			return nil
		}))
	}
	assert.Greater(t, found, 20)
}

func parseCommand(words []string) error {
	command, rest, err := rootCommand().Find(words)
	if err == nil {
		err = command.ParseFlags(rest)
	}
	if err == nil {
		err = command.ValidateArgs(command.Flags().Args())
	}
	if err == nil {
		err = command.ValidateRequiredFlags()
	}
	if err == nil && command.Name() != "migrate" && !command.Flags().Changed("queue") {
		err = errors.New("another flag has taken --queue for its value")
	}
	return err
}

// messagesIn returns a file's strings, with 1 in place of each value that is filled in.
func messagesIn(t *testing.T, path string) (messages []string) {
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
	require.NoError(t, err)
	var spell func(ast.Expr) string
	spell = func(expression ast.Expr) string {
		switch e := expression.(type) {
		case *ast.BinaryExpr:
			return spell(e.X) + spell(e.Y)
		case *ast.BasicLit:
			value, _ := strconv.Unquote(e.Value)
			return formatVerb.ReplaceAllString(value, "1")
		default:
			return "1"
		}
	}
	ast.Inspect(file, func(node ast.Node) bool {
		switch node.(type) {
		case *ast.BinaryExpr, *ast.BasicLit:
			messages = append(messages, spell(node.(ast.Expr)))
		}
		return true
	})
	return messages
}
