package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	prompt    = regexp.MustCompile(`(?m)^\$ `)
	// A reader is slower than the queue and a test is not, so it repeats these until they show what the page does.
	onlyReads = regexp.MustCompile(`^(canaryq (status|why|incidents|jobs list)|temporal workflow show)\b`)
)

// An "sh" block of the tutorial keeps running in a terminal of its own. A "console" block has commands and their output.
// It is not parallel, since two of `canaryq dev` that start at once would both find the usual ports free.
func TestTheTutorialWorksAsWritten(t *testing.T) {
	page, err := os.ReadFile("../../docs/tutorial.md")
	require.NoError(t, err)
	blocks := codeBlock.FindAllStringSubmatch(string(page), -1)
	require.NotEmpty(t, blocks)

	env := testenv.Env{"CANARYQ_HTTP_ADDRESS": "off", "CLONE": t.TempDir(), "PATH": filepath.Dir(testenv.Binary(t)) + ":" + os.Getenv("PATH")}
	const newShell = "exec 2>&1\ncd \"$CLONE\"\n"
	shell := newShell
	var terminals []*testenv.Process
	for _, block := range blocks {
		language, text := block[1], block[2]
		if language == "sh" {
			// All that make adds is to build the binary and install the servers.
			lines := strings.Split(strings.TrimSpace(strings.Replace(text, "make dev", "canaryq dev", 1)), "\n")
			lines[len(lines)-1] = "exec env " + lines[len(lines)-1]
			terminal := testenv.StartProgram(t, env, "/bin/sh", "-c", newShell+strings.Join(lines, "\n"))
			testenv.Eventually(t, "the worker of: "+text, func() bool { return strings.Contains(terminal.Output(), "worker started") })
			terminals = append(terminals, terminal)
			continue
		}
		require.Equal(t, "console", language, "this block would not be run:\n%s", text)
		for _, step := range prompt.Split(text, -1)[1:] {
			command, shown, _ := strings.Cut(step, "\n")
			expectOutput(t, command, shown, func() string { return testenv.RunProgram(t, env, "/bin/sh", "-c", shell+command).Stdout })
			if strings.HasPrefix(command, ". ") {
				shell += command + "\n"
			}
		}
	}

	for _, line := range []string{"canaryq is running", "sample handler: ran job 1 of kind slow", "alert firing"} {
		assert.Contains(t, string(page), line)
		assert.Contains(t, terminals[0].Output(), line)
	}
	for _, terminal := range slices.Backward(terminals) {
		terminal.Signal(syscall.SIGINT)
		assert.Zero(t, terminal.Wait(t))
	}
}

// expectOutput ignores the width of spaces, and lets "…" stand for any text.
func expectOutput(t *testing.T, command, shown string, run func() string) {
	t.Helper()
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	want := regexp.MustCompile("^" + regexp.MustCompile(` ?… ?`).ReplaceAllString(regexp.QuoteMeta(words(shown)), ".*") + "$")
	if !onlyReads.MatchString(command) {
		require.Regexp(t, want, words(run()), command)
		return
	}
	var last string
	defer func() {
		if t.Failed() {
			t.Logf("%s printed:\n%s", command, last)
		}
	}()
	testenv.Eventually(t, command+" to print:\n"+shown, func() bool {
		last = run()
		return want.MatchString(words(last))
	})
}
