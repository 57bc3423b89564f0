package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// A Release is the commit of a released version, whose installations must upgrade.
type Release string

// The releases, named for their schema's version.
const (
	Version1 Release = "c382e52"
	Version2 Release = "62e2eaa"
)

var releasedBinaries = map[Release]func() (string, error){
	Version1: sync.OnceValues(Version1.build),
	Version2: sync.OnceValues(Version2.build),
}

// ReleasedBinary returns the path of a release of canaryq, built once from
// the repository's history. Run it with [RunProgram] or [StartProgram].
func ReleasedBinary(t testing.TB, release Release) string {
	t.Helper()
	return use(t, releasedBinaries[release])
}

func (r Release) build() (string, error) {
	commit := string(r)
	source := filepath.Join(shared.dir, commit)
	if err := os.Mkdir(source, 0o755); err != nil {
		return "", err
	}
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	archive := source + ".tar"
	output, err := exec.Command("git", "-C", root, "archive", "--output", archive, commit).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("read commit %s, which a shallow clone lacks until `git fetch --unshallow`: %w\n%s", commit, err, output)
	}
	output, err = exec.Command("tar", "-xf", archive, "-C", source).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("unpack commit %s: %w\n%s", commit, err, output)
	}
	return build(source, "canaryq-"+commit)
}
