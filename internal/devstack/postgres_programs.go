package devstack

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"
)

// inFolder prepares one of PostgreSQL's programs to work in the folder.
func (p *Postgres) inFolder(cmd *exec.Cmd, run func() error) error {
	dir, err := os.Open(p.Dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := lock(dir); err != nil {
		return err
	}
	cmd.ExtraFiles = []*os.File{dir}
	// The user's PG* settings are about other servers. Without a valid locale
	// the server refuses to start on macOS.
	cmd.Env = append(environWithout("PG"), "LC_ALL=C")
	if err := Unprivileged(cmd); err != nil {
		return err
	}
	if err := giveToChild(p.Dir, cmd); err != nil {
		return err
	}
	return run()
}

// childPath is how PostgreSQL's programs reach name in the folder.
func (p *Postgres) childPath(name string) string {
	if os.Geteuid() == 0 && runtime.GOOS == "linux" {
		// The descriptor that they inherit skips the folder's parents, which user nobody may have no right to enter.
		return "/proc/self/fd/3/" + name
	}
	return filepath.Join(p.Dir, name)
}

// lock keeps a second server out of dir for as long as a child has it open. It
// waits a little, since a server that was just stopped may still be leaving.
func lock(dir *os.File) error {
	for range 100 {
		if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
			return nil // Without locks in the file system, PostgreSQL's own remains.
		}
		time.Sleep(20 * time.Millisecond)
	}
	return fmt.Errorf("another PostgreSQL is running in %s: stop it, or use another folder", dir.Name())
}
