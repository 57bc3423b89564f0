package devstack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
)

// PostgresBinVariable names a bin folder to use instead of searching for one.
const PostgresBinVariable = "CANARYQ_POSTGRES_BIN"

// ErrNoPostgres reports that this machine has no PostgreSQL server.
var ErrNoPostgres = errors.New("no PostgreSQL server is installed: run `apt install postgresql` or " +
	"`brew install postgresql@18`, or set " + PostgresBinVariable + " to the folder that holds initdb")

// Debian, Red Hat and Homebrew keep the server off PATH.
var postgresPatterns = []string{
	"/usr/lib/postgresql/*/bin",
	"/usr/pgsql-*/bin",
	"/opt/homebrew/opt/postgresql*/bin",
	"/usr/local/opt/postgresql*/bin",
	"/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
	"/Applications/Postgres.app/Contents/Versions/*/bin",
}

var majorVersion = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

// Find returns the path of the first of names that is on PATH, among the
// programs that the Makefile installed, in an sbin folder or beside PostgreSQL.
func Find(names ...string) (string, error) {
	for _, dir := range slices.Concat(programFolders(), []string{"/usr/local/sbin", "/usr/sbin"}, postgresFolders()) {
		for _, name := range names {
			if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
				return path, nil
			}
		}
	}
	return "", fmt.Errorf("%s is not installed: run `make tools`, or put it on PATH", names[0])
}

// programFolders lists PATH, then the .tools folder of the enclosing checkout.
func programFolders() []string {
	dirs := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return !filepath.IsAbs(dir) })
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		// Only beside a go.mod: anyone can make a /tmp/.tools.
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			dirs = append(dirs, filepath.Join(dir, ".tools", "bin"))
		}
	}
	return dirs
}

func postgresFolders() (dirs []string) {
	for _, pattern := range postgresPatterns {
		matches, _ := filepath.Glob(pattern)
		slices.Reverse(matches) // Newest first.
		dirs = append(dirs, matches...)
	}
	return dirs
}

// findPostgres returns the bin folder of a server that can open dataDir.
func findPostgres(ctx context.Context, dataDir string) (string, error) {
	candidates := append(programFolders(), postgresFolders()...)
	missing := ErrNoPostgres
	if dir := os.Getenv(PostgresBinVariable); dir != "" {
		candidates = []string{dir}
		missing = fmt.Errorf("%s is %q, which holds no initdb: name PostgreSQL's bin folder", PostgresBinVariable, dir)
	}

	want := dataVersion(dataDir)
	for _, dir := range candidates {
		initdb, err := filepath.EvalSymlinks(filepath.Join(dir, "initdb"))
		if err != nil {
			continue
		}
		bin, err := filepath.Abs(filepath.Dir(initdb))
		if err != nil {
			return "", err
		}
		have, err := serverVersion(ctx, bin)
		switch {
		case ctx.Err() != nil:
			return "", ctx.Err()
		case err != nil:
			missing = fmt.Errorf("%w: set %s to a PostgreSQL bin folder that every user can read", err, PostgresBinVariable)
		case want != "" && have != want:
			missing = fmt.Errorf("the data in %s needs PostgreSQL %s, not %s: set %s to that version's bin folder, "+
				"or delete the data to start afresh", dataDir, want, have, PostgresBinVariable)
		default:
			return bin, nil
		}
	}
	return "", missing
}

// dataVersion is the major version that made dataDir, or "" if none has.
func dataVersion(dataDir string) string {
	version, _ := os.ReadFile(filepath.Join(dataDir, "PG_VERSION"))
	return lastLines(version)
}

func serverVersion(ctx context.Context, bin string) (string, error) {
	cmd := exec.CommandContext(ctx, filepath.Join(bin, "postgres"), "--version")
	if err := Unprivileged(cmd); err != nil {
		return "", err
	}
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("cannot run %s: %w", cmd.Path, err)
	}
	match := majorVersion.FindSubmatch(output)
	if match == nil {
		return "", fmt.Errorf("%s is not PostgreSQL", cmd.Path)
	}
	return string(match[1]), nil
}
