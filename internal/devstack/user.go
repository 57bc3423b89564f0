package devstack

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

// Unprivileged makes cmd run as user nobody when this program runs as root,
// which PostgreSQL and PgBouncer refuse to be.
func Unprivileged(cmd *exec.Cmd) error {
	if os.Geteuid() != 0 {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return fmt.Errorf("%s will not run as root, so run as an ordinary user: %w", filepath.Base(cmd.Path), err)
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
	cmd.Dir = "/"
	return errors.Join(uidErr, gidErr)
}

// giveToChild gives dir and its content to the user that cmd will run as.
func giveToChild(dir string, cmd *exec.Cmd) error {
	if cmd.SysProcAttr == nil {
		return nil
	}
	owner := cmd.SysProcAttr.Credential
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return fs.WalkDir(root.FS(), ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return root.Lchown(path, int(owner.Uid), int(owner.Gid))
	})
}
