package devstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

func (p *Postgres) run(ctx context.Context, program string, args ...string) error {
	return p.inFolder(exec.CommandContext(ctx, filepath.Join(p.bin, program), args...), func(cmd *exec.Cmd) error {
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %s", program, cmp.Or(ctx.Err(), err), lastLines(output))
		}
		return nil
	})
}

// inFolder prepares one of PostgreSQL's programs to work in the folder.
func (p *Postgres) inFolder(cmd *exec.Cmd, use func(*exec.Cmd) error) error {
	dir, err := os.Open(p.options.Dir)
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
	cmd.Env = append(environWithout("PG"), "LC_ALL=C", "PGPASSWORD="+p.password)
	if err := Unprivileged(cmd); err != nil {
		return err
	}
	if err := giveToChild(p.options.Dir, cmd); err != nil {
		return err
	}
	return use(cmd)
}

func (p *Postgres) dataDir() string { return filepath.Join(p.options.Dir, "data") }

// childPath is how PostgreSQL's programs reach name in the folder.
func (p *Postgres) childPath(name string) string {
	if os.Geteuid() == 0 {
		return filepath.Join(inheritedPath(p.options.Dir), name)
	}
	return filepath.Join(p.options.Dir, name)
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
