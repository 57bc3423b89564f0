package testenv

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Tests plant these, and [AssertNoLeak] looks for them.
const (
	// Secret is every database URL's password. Put it in other URLs and keys too.
	Secret = "hunter2"
	// Private stands for a job's data: a payload, a result or a handler's error.
	Private = "4111-secret"
)

// AssertNoLeak fails the test if output has a planted secret or a job's data.
// Whatever a canaryq process of a test prints goes through it.
func AssertNoLeak(t testing.TB, where, output string) {
	t.Helper()
	assertAbsent(t, where, output, Secret, Private)
}

// AssertNoLeak looks in the server's log. That may quote a job's data, which the server holds anyway.
func (db *Database) AssertNoLeak(t testing.TB) {
	t.Helper()
	log, err := os.ReadFile(filepath.Join(db.cluster.server.Dir, "postgres.log"))
	require.NoError(t, err)
	assertAbsent(t, "PostgreSQL's log", string(log), Secret)
}

func assertAbsent(t testing.TB, where, output string, planted ...string) {
	t.Helper()
	for _, text := range planted {
		if at := strings.Index(output, text); at >= 0 {
			t.Errorf("%s gives away %q: …%s…", where, text, output[max(at-200, 0):min(at+200, len(output))])
		}
	}
}

func checkOutput(t testing.TB, cmd *exec.Cmd, output string) {
	t.Helper()
	where := "the output of " + strings.Join(cmd.Args, " ")
	switch {
	case !strings.HasPrefix(filepath.Base(cmd.Path), "canaryq"):
	case slices.Contains(cmd.Args, "jobs") || slices.Contains(cmd.Args, "--wait"): // These are asked for a job's data.
		assertAbsent(t, where, output, Secret)
	default:
		AssertNoLeak(t, where, output)
	}
}

// A Recording is output that is checked with [AssertNoLeak] when the test ends.
func Recording(t testing.TB, where string) io.Writer {
	t.Helper()
	var output transcript
	t.Cleanup(func() { AssertNoLeak(t, where, output.String()) })
	return &output
}
