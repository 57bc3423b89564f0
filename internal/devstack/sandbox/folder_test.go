package sandbox

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDevWritesOnlyInAFolderOfItsOwn(t *testing.T) {
	t.Parallel()
	empty, project := t.TempDir(), t.TempDir()
	theirs := []string{".gitignore", "env", "postgres", "temporal"}
	for _, name := range theirs {
		require.NoError(t, os.WriteFile(filepath.Join(project, name), []byte("theirs"), 0o600))
	}
	for range 2 {
		for dir, want := range map[string]string{empty: empty, project: filepath.Join(project, ".canaryq")} {
			claimed, err := claimFolder(dir)
			require.NoError(t, err)
			assert.Equal(t, want, claimed)
			assert.FileExists(t, filepath.Join(claimed, ".gitignore"))
		}
	}
	for _, name := range theirs {
		content, err := os.ReadFile(filepath.Join(project, name))
		require.NoError(t, err)
		assert.Equal(t, "theirs", string(content))
	}
}
