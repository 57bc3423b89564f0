package sandbox

import (
	"errors"
	"os"
	"path/filepath"
)

const (
	envName = "env"
	// markerName is the file that says that a folder is Dev's own.
	markerName = "CANARYQ_DEV"
	markerText = "`canaryq dev` keeps its servers' data here. Delete the folder to start afresh.\n"
	subfolder  = ".canaryq"
)

// claimFolder returns a folder in which Dev may write what it likes: dir, unless
// that holds someone else's files, and otherwise a folder inside it.
func claimFolder(dir string) (string, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	has := func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	}
	switch {
	case has(markerName), has("postgres/password") && has("temporal/temporal.log"): // The first release left no marker.
		return dir, nil
	case len(entries) > 0:
		// A link holds no password, and is not made if the name is taken.
		_ = os.Symlink(filepath.Join(subfolder, envName), filepath.Join(dir, envName))
		return claimFolder(filepath.Join(dir, subfolder))
	}
	return dir, errors.Join(
		os.WriteFile(filepath.Join(dir, markerName), []byte(markerText), 0o600),
		// The folder holds passwords, and may be inside anyone's repository.
		os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("*\n"), 0o600))
}
