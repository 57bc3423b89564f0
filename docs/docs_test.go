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

func TestTheREADMEListsEveryPage(t *testing.T) {
	pages, err := fs.Glob(repository, "docs/*.md")
	require.NoError(t, err)
	assert.Subset(t, find(link, prose(t, "README.md")), pages)
}

func TestEveryCauseIsInTheRunbook(t *testing.T) {
	causes := find(regexp.MustCompile(`Cause = "(\w+)"`), read(t, "queue/state.go"))
	require.NotEmpty(t, causes)
	assert.ElementsMatch(t, causes, find(regexp.MustCompile("(?m)^\\| `(\\w+)` \\|"), read(t, "docs/runbook.md")))
}

func TestEverySettingIsInTheReference(t *testing.T) {
	settings := find(regexp.MustCompile(`envconfig:"(\w+)"`), read(t, "internal/config/config.go")+read(t, "worker/config.go"))
	require.NotEmpty(t, settings)
	assert.Subset(t, find(regexp.MustCompile("`(CANARYQ_\\w+)`"), read(t, "docs/settings.md")), settings)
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
