package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// releasedCommit is the last release, whose installations must upgrade.
const releasedCommit = "c382e52"

var releasedBinary = sync.OnceValues(func() (string, error) {
	source, archive := filepath.Join(shared.dir, "released"), filepath.Join(shared.dir, "released.tar")
	if err := os.Mkdir(source, 0o755); err != nil {
		return "", err
	}
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	if output, err := exec.Command("git", "-C", root, "archive", "--output", archive, releasedCommit).CombinedOutput(); err != nil {
		return "", fmt.Errorf("read commit %s, which a shallow clone lacks until `git fetch --unshallow`: %w\n%s", releasedCommit, err, output)
	}
	if output, err := exec.Command("tar", "-xf", archive, "-C", source).CombinedOutput(); err != nil {
		return "", fmt.Errorf("unpack commit %s: %w\n%s", releasedCommit, err, output)
	}
	return build(source, "canaryq-released")
})

// ReleasedBinary returns the path of the last release of canaryq, built once
// from the repository's history. Run it with [RunProgram] or [StartProgram].
func ReleasedBinary(t testing.TB) string {
	t.Helper()
	return use(t, releasedBinary)
}
