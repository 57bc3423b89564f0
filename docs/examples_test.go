package docs_test

import (
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var goBlock = regexp.MustCompile("(?ms)^```go\n(.*?)^```$")

// An example may use these packages, and the names in testdata/reader.go.
const exampleHeader = `package reader
import (
	"context"
	"encoding/json"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/jobs/jobstest"
	"github.com/canaryq/canaryq/starter"
	"github.com/canaryq/canaryq/worker"
)
`

// A block that is copied from a program under examples/ is compiled there.
func TestEveryGoExampleCompiles(t *testing.T) {
	var programs string
	for _, file := range files(t, ".go") {
		if strings.HasPrefix(file, "examples/") {
			programs += words(read(t, file))
		}
	}
	positions := token.NewFileSet()
	reader, err := parser.ParseFile(positions, "testdata/reader.go", nil, 0)
	require.NoError(t, err)
	sources := []*ast.File{reader}
	for _, page := range files(t, ".md") {
		text := read(t, page)
		for _, at := range goBlock.FindAllStringSubmatchIndex(text, -1) {
			block := text[at[2]:at[3]]
			if strings.Contains(programs, words(block)) {
				continue
			}
			code := fmt.Sprintf("//line %s:%d\n%s", page, strings.Count(text[:at[2]], "\n")+1, block)
			if !strings.HasPrefix(block, "func ") {
				code = "func _() error {\n" + code + "return nil\n}"
			}
			source, err := parser.ParseFile(positions, "", exampleHeader+code, 0)
			require.NoError(t, err)
			sources = append(sources, source)
		}
	}
	require.Greater(t, len(sources), 1)

	checker := types.Config{Importer: compiledPackages(t, positions, sources[:2]), Error: func(err error) {
		// An example need not use every import, nor every variable that it declares.
		if fault, ok := errors.AsType[types.Error](err); !ok || !strings.Contains(fault.Msg, "and not used") {
			assert.NoError(t, err)
		}
	}}
	_, _ = checker.Check("reader", positions, sources, nil)
}

// compiledPackages reads what the sources import from Go's build cache.
func compiledPackages(t *testing.T, positions *token.FileSet, sources []*ast.File) types.Importer {
	t.Helper()
	list := exec.CommandContext(t.Context(), "go", "list", "-export", "-f", "{{.ImportPath}} {{.Export}}")
	for _, source := range sources {
		for _, imported := range source.Imports {
			list.Args = append(list.Args, strings.Trim(imported.Path.Value, `"`))
		}
	}
	list.Stderr = t.Output()
	listing, err := list.Output()
	require.NoError(t, err)
	exports := map[string]string{}
	for line := range strings.Lines(string(listing)) {
		name, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[name] = file
	}
	return importer.ForCompiler(positions, "gc", func(name string) (io.ReadCloser, error) { return os.Open(exports[name]) })
}

func words(text string) string { return strings.Join(strings.Fields(text), " ") }
