package devstack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// PostgresBinVariable names a bin folder to use instead of searching for one.
const PostgresBinVariable = "CANARYQ_POSTGRES_BIN"

// Debian, Red Hat and Homebrew keep the server off PATH.
var postgresPatterns = []string{
	"/usr/lib/postgresql/*/bin",
	"/usr/pgsql-*/bin",
	"/opt/homebrew/opt/postgresql*/bin",
	"/usr/local/opt/postgresql*/bin",
	"/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
	"/Applications/Postgres.app/Contents/Versions/*/bin",
}

// Find returns the path of an installed program.
func Find(name string) (string, error) {
	for _, dir := range programFolders() {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed: run `make tools`, or put it on PATH", name)
}

// programFolders lists PATH, the .tools folder of the enclosing checkout, and then PostgreSQL's.
func programFolders() []string {
	dirs := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return !filepath.IsAbs(dir) })
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		// Only beside a go.mod: anyone can make a /tmp/.tools.
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			dirs = append(dirs, filepath.Join(dir, ".tools", "bin"))
		}
	}
	for _, pattern := range postgresPatterns {
		matches, _ := filepath.Glob(pattern)
		slices.Reverse(matches) // Newest first.
		dirs = append(dirs, matches...)
	}
	return dirs
}

// findPostgres returns the bin folder of a server of the major version that made the data in dataDir, if any has.
func findPostgres(ctx context.Context, dataDir, version string) (string, error) {
	candidates := programFolders()
	missing := errors.New("no PostgreSQL server is installed: run `apt install postgresql` or " +
		"`brew install postgresql@18`, or set " + PostgresBinVariable + " to the folder that holds initdb")
	if dir := os.Getenv(PostgresBinVariable); dir != "" {
		candidates = []string{dir}
		missing = fmt.Errorf("%s is %q, which holds no initdb: name PostgreSQL's bin folder", PostgresBinVariable, dir)
	}
	for _, dir := range candidates {
		initdb, err := filepath.EvalSymlinks(filepath.Join(dir, "initdb"))
		if err != nil {
			continue
		}
		bin, err := filepath.Abs(filepath.Dir(initdb))
		if err != nil {
			return "", err
		}
		cmd := exec.CommandContext(ctx, filepath.Join(bin, "postgres"), "--version")
		if err := Unprivileged(cmd); err != nil {
			return "", err
		}
		output, err := cmd.Output()
		have := strings.TrimPrefix(lastLines(output), "postgres (PostgreSQL) ")
		switch {
		case ctx.Err() != nil:
			return "", ctx.Err()
		case err != nil:
			missing = fmt.Errorf("cannot run %s: %w: set %s to a PostgreSQL bin folder that every user can read",
				cmd.Path, err, PostgresBinVariable)
		case !strings.HasPrefix(have, version):
			missing = fmt.Errorf("the data in %s needs PostgreSQL %s, not %s: set %s to that version's bin folder, "+
				"or delete the data to start afresh", dataDir, version, have, PostgresBinVariable)
		default:
			return bin, nil
		}
	}
	return "", missing
}
