package worker_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The project is specified to be built on these libraries, and to have these folders.
func TestTheProjectHasItsFourLibrariesAndFiveFolders(t *testing.T) {
	t.Parallel()
	goMod, err := os.ReadFile("../go.mod")
	require.NoError(t, err)
	// What the project's own packages import, among those that the worker links.
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f",
		`{{if and .Module .Module.Main}}{{join .Imports "\n"}}{{end}}`, ".")
	list.Stderr = t.Output()
	imports, err := list.Output()
	require.NoError(t, err)
	for module, imported := range map[string]string{
		"go.temporal.io/sdk":                   "go.temporal.io/sdk/workflow",
		"github.com/jackc/pgx/v5":              "github.com/jackc/pgx/v5",
		"go.opentelemetry.io/otel":             "go.opentelemetry.io/otel/attribute",
		"github.com/kelseyhightower/envconfig": "github.com/kelseyhightower/envconfig",
	} {
		assert.Regexp(t, `(?m)^\t`+regexp.QuoteMeta(module)+` v\S+$`, string(goMod), "go.mod requires it directly")
		assert.Contains(t, strings.Fields(string(imports)), imported)
	}
	for _, folder := range []string{"workflows", "activities", "worker", "starter", "migrations"} {
		sources, err := filepath.Glob("../" + folder + "/*.go")
		require.NoError(t, err)
		assert.NotEmpty(t, sources, folder)
	}
}
