// Package docs_test keeps the manual in step with itself and with the code.
package docs_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	repository = os.DirFS("..")

	codeBlock   = regexp.MustCompile("(?ms)^ *```.*?^ *```$")
	codeSpan    = regexp.MustCompile("`[^`\n]+`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestEveryRelativeLinkResolves(t *testing.T) {
	for _, page := range files(t, ".md") {
		for _, target := range find(link, codeSpan.ReplaceAllString(prose(t, page), "")) {
			if strings.Contains(target, "://") {
				continue
			}
			file, anchor, _ := strings.Cut(target, "#")
			if file == "" {
				file = path.Base(page)
			}
			file = path.Join(path.Dir(page), file)
			_, err := fs.Stat(repository, file)
			if assert.NoError(t, err, "%s links to %s", page, target) && anchor != "" {
				assert.True(t, slices.Contains(anchors(t, file), anchor), "%s links to %s, which is no heading", page, target)
			}
		}
	}
}

func TestEveryPageThatTheCodeNamesExists(t *testing.T) {
	named := regexp.MustCompile(`\b(docs/[\w-]+\.md)`)
	for _, file := range files(t, ".go", ".yml", ".yaml", ".toml", ".html", ".sql") {
		for _, page := range find(named, read(t, file)) {
			_, err := fs.Stat(repository, page)
			assert.NoError(t, err, "%s names it", file)
		}
	}
}

func TestEveryPathInTheContributorsGuideExists(t *testing.T) {
	paths := find(regexp.MustCompile("`([a-z]+/[\\w./]+)`"), prose(t, "CONTRIBUTING.md"))
	require.NotEmpty(t, paths)
	for _, name := range paths {
		_, err := fs.Stat(repository, name)
		assert.NoError(t, err)
	}
}

func TestTheREADMEListsEveryPage(t *testing.T) {
	pages, err := fs.Glob(repository, "docs/*.md")
	require.NoError(t, err)
	assert.Subset(t, find(link, prose(t, "README.md")), pages)
}

func TestTheReferenceListsExactlyWhatTheCodeHas(t *testing.T) {
	const firstCell = "(?m)^\\| (`[^|]*) \\|"
	for what, list := range map[string]struct {
		declaration string
		files       []string
		// The names are the quoted words in these cells, under this heading.
		page, heading, cells string
	}{
		"causes":       {`Cause = "(\w+)"`, []string{"queue/state.go"}, "docs/runbook.md", "", firstCell},
		"queue states": {`State = "(\w+)"`, []string{"queue/state.go"}, "docs/health.md", "States", firstCell},
		"reasons":      {`Reason = "(\w+)"`, []string{"queue/reason.go"}, "docs/health.md", "Why a job waits", firstCell},
		"job states":   {`State = "(\w+)"`, []string{"jobs/status.go"}, "docs/job-reference.md", "States", "(?m)^\\| (`\\w+`) \\|"},
		"job options":  {`(?:json:"|\{")(\w+)`, []string{"jobs/request.go"}, "docs/job-reference.md", "Options", firstCell},
		"settings":     {`envconfig:"(\w+)"`, []string{"internal/config/config.go", "internal/alert/channels.go"}, "docs/settings.md", "", "(?m)^\\| (`CANARYQ_[^|]*) \\|"},
		"OTLP metrics": {`meter\.\w+\("([\w.]+)"`, []string{"internal/telemetry/instruments.go"}, "docs/observability.md", "Metrics", "(?m)^\\| `[^|]*\\|([^|]*)"},
		"alert rules":  {`- alert: (\w+)`, []string{"deploy/prometheus-rules.yml"}, "docs/observability.md", "Rules and dashboard", firstCell},
	} {
		var declared []string
		for _, file := range list.files {
			declared = append(declared, find(regexp.MustCompile(list.declaration), read(t, file))...)
		}
		require.NotEmpty(t, declared, what)
		text := read(t, list.page)
		if list.heading != "" {
			_, text, _ = strings.Cut(text, "\n## "+list.heading+"\n")
			text, _, _ = strings.Cut(text, "\n## ")
		}
		listed := find(regexp.MustCompile("`([^`]+)`"), strings.Join(find(regexp.MustCompile(list.cells), text), " "))
		assert.ElementsMatch(t, declared, listed, "the %s in %s", what, list.page)
	}
}

func TestEverySettingThatAPageNamesExists(t *testing.T) {
	setting := regexp.MustCompile(`\b(CANARYQ_[A-Z_]+?)(?:_FILE)?\b`)
	settings := find(setting, read(t, "internal/config/config.go")+read(t, "internal/alert/channels.go"))
	for _, page := range files(t, ".md") {
		assert.Subset(t, settings, find(setting, read(t, page)), page)
	}
}

// files lists the project's own files with these endings.
func files(t *testing.T, endings ...string) []string {
	t.Helper()
	var found []string
	require.NoError(t, fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case entry.IsDir() && (strings.HasPrefix(entry.Name(), ".") || slices.Contains([]string{"node_modules", "testdata", "out"}, entry.Name())):
			return fs.SkipDir
		case slices.Contains(endings, path.Ext(name)):
			found = append(found, name)
		}
		return nil
	}))
	require.NotEmpty(t, found)
	return found
}

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := fs.ReadFile(repository, file)
	require.NoError(t, err)
	return string(text)
}

func prose(t *testing.T, page string) string {
	t.Helper()
	return codeBlock.ReplaceAllString(read(t, page), "")
}

// anchors names a page's headings as GitHub does.
func anchors(t *testing.T, page string) []string {
	t.Helper()
	names := find(heading, prose(t, page))
	for i, name := range names {
		names[i] = strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(name), ""), " ", "-")
	}
	return names
}

// find returns the first group of each match.
func find(pattern *regexp.Regexp, text string) []string {
	var found []string
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}
