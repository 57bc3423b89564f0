package devstack

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"
)

// Superuser is the role that a new cluster starts with.
const Superuser = "postgres"

// Postgres is a local PostgreSQL server, whose roles need a password.
type Postgres struct {
	Server

	Bin      string // The folder of its programs.
	Password string // The superuser's. It is random, and stored in Dir.
}

// StartPostgres starts the server. If its cluster is new, initdb first creates it, with these arguments too.
// The context bounds the start only: call Stop to end the server.
func StartPostgres(ctx context.Context, server Server, initArgs ...string) (p *Postgres, err error) {
	p = &Postgres{Server: server}
	if err := p.prepare(); err != nil {
		return nil, err
	}
	version, _ := os.ReadFile(filepath.Join(p.Dir, "data", "PG_VERSION")) // A new cluster has none.
	if p.Bin, err = findPostgres(ctx, p.Dir, lastLines(version)); err != nil {
		return nil, err
	}
	if p.Password, err = storedPassword(p.Dir); err != nil {
		return nil, err
	}
	if len(version) == 0 {
		if err := p.initialize(ctx, initArgs); err != nil {
			return nil, fmt.Errorf("create a PostgreSQL cluster in %s: %w", p.Dir, err)
		}
	}
	return p, p.Start(ctx)
}

func storedPassword(dir string) (string, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	password, err := root.ReadFile("password")
	if errors.Is(err, fs.ErrNotExist) {
		password = []byte(rand.Text())
		err = root.WriteFile("password", password, 0o600)
	}
	return strings.TrimSpace(string(password)), err
}

// AdminURL connects to database as the superuser.
func (p *Postgres) AdminURL(database string) string { return p.URL(Superuser, p.Password, database) }

// URL connects to database as role.
func (p *Postgres) URL(role, password, database string) string {
	u := url.URL{Scheme: "postgres", User: url.UserPassword(role, password), Host: p.Address(), Path: database, RawQuery: "sslmode=disable"}
	return u.String()
}

// Start starts a stopped or crashed server again, on the same port.
func (p *Postgres) Start(ctx context.Context) error {
	cmd := exec.Command(filepath.Join(p.Bin, "postgres"), "-D", p.childPath("data"), "-p", strconv.Itoa(p.Port),
		"-c", "listen_addresses="+loopback, "-c", "unix_socket_directories=")
	return p.inFolder(cmd, func() error { return p.start(ctx, cmd, syscall.SIGQUIT, p.ping) })
}

// Stop disconnects the clients and shuts down cleanly.
func (p *Postgres) Stop() error { return p.Child.Stop(syscall.SIGINT) }

// initialize builds the cluster aside, so that an interrupted initdb never
// leaves something that looks like one.
func (p *Postgres) initialize(ctx context.Context, args []string) error {
	cmd := exec.CommandContext(ctx, filepath.Join(p.Bin, "initdb"), "-D", p.childPath("data.new"), "-U", Superuser,
		"--encoding=UTF8", "--locale=C", "--no-sync", "--auth=scram-sha-256", "--pwfile="+p.childPath("password"))
	cmd.Args = append(cmd.Args, args...)
	return p.inFolder(cmd, func() error {
		draft := filepath.Join(p.Dir, "data.new")
		if err := os.RemoveAll(draft); err != nil {
			return err
		}
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("initdb: %w: %s", cmp.Or(ctx.Err(), err), lastLines(output))
		}
		return os.Rename(draft, filepath.Join(p.Dir, "data"))
	})
}

func (p *Postgres) ping(ctx context.Context) error {
	conn, err := pgconn.Connect(ctx, p.AdminURL("postgres"))
	if err != nil {
		return err
	}
	return conn.Close(ctx)
}
