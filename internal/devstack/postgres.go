package devstack

import (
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

// PostgresOptions says where and how to run PostgreSQL.
type PostgresOptions struct {
	// Dir holds the data, the password and the log. It is made if missing.
	Dir string
	// Port is used if it is free. Otherwise, or if zero, a free one is.
	Port int
	// Trust lets every role log in without a password. By default roles need
	// one, and the superuser's is random and stored in Dir.
	Trust bool
	// Settings are extra server settings, such as "fsync": "off".
	Settings map[string]string
}

// Postgres is a local PostgreSQL server. Start, Stop and Crash must not be
// called at the same time.
type Postgres struct {
	options  PostgresOptions
	bin      string
	password string
	process  *Process
}

// StartPostgres creates the cluster if it is new, and starts it. The context
// bounds the start only: call Stop to end the server.
func StartPostgres(ctx context.Context, options PostgresOptions) (*Postgres, error) {
	p, err := newPostgres(ctx, options)
	if err != nil {
		return nil, err
	}
	if dataVersion(p.dataDir()) == "" {
		if err := p.initialize(ctx); err != nil {
			return nil, fmt.Errorf("create a PostgreSQL cluster in %s: %w", options.Dir, err)
		}
	}
	if err := p.Start(ctx); err != nil {
		return nil, err
	}
	return p, nil
}

func newPostgres(ctx context.Context, options PostgresOptions) (p *Postgres, err error) {
	p = &Postgres{options: options}
	if p.options.Dir, err = filepath.Abs(options.Dir); err != nil {
		return nil, err
	}
	if p.bin, err = findPostgres(ctx, p.dataDir()); err != nil {
		return nil, err
	}
	if p.options.Port, err = FreePort(options.Port); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(p.options.Dir, 0o700); err != nil {
		return nil, err
	}
	if !options.Trust {
		p.password, err = storedPassword(p.options.Dir)
	}
	return p, err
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

// Address is the server's host and port.
func (p *Postgres) Address() string { return address(p.options.Port) }

// LogPath is the server's log file.
func (p *Postgres) LogPath() string { return filepath.Join(p.options.Dir, "postgres.log") }

// Bin is the folder of the server's programs.
func (p *Postgres) Bin() string { return p.bin }

// Password is the superuser's password, or "" with Trust.
func (p *Postgres) Password() string { return p.password }

// AdminURL connects to database as the superuser.
func (p *Postgres) AdminURL(database string) string { return p.URL(Superuser, p.password, database) }

// URL connects to database as role. The password may be empty.
func (p *Postgres) URL(role, password, database string) string {
	u := url.URL{Scheme: "postgres", User: url.User(role), Host: p.Address(), Path: database, RawQuery: "sslmode=disable"}
	if password != "" {
		u.User = url.UserPassword(role, password)
	}
	return u.String()
}

// Start starts a stopped or crashed server again, on the same port.
func (p *Postgres) Start(ctx context.Context) error {
	args := []string{
		"-D", p.childPath("data"), "-p", strconv.Itoa(p.options.Port),
		"-c", "listen_addresses=" + loopback, "-c", "unix_socket_directories=",
	}
	for name, value := range p.options.Settings {
		args = append(args, "-c", name+"="+value)
	}
	err := p.inFolder(exec.Command(filepath.Join(p.bin, "postgres"), args...), func(cmd *exec.Cmd) error {
		process, err := server{cmd: cmd, logPath: p.LogPath(), abort: syscall.SIGQUIT, ready: p.ping}.start(ctx)
		if err == nil {
			p.process = process
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("start PostgreSQL: %w", err)
	}
	return nil
}

// Stop disconnects the clients and shuts down cleanly. It may be repeated.
func (p *Postgres) Stop() error { return p.process.Stop(syscall.SIGINT) }

// Crash ends the server with no checkpoint, so that Start has to recover.
func (p *Postgres) Crash() error { return p.process.Stop(syscall.SIGQUIT) }

// StartCopy starts a physical copy of this server in dir. It is writable, unless it
// is a hot standby. That receives no WAL, so it stays as this server is now.
func (p *Postgres) StartCopy(ctx context.Context, dir string, standby bool) (*Postgres, error) {
	other, err := newPostgres(ctx, PostgresOptions{Dir: dir, Trust: true, Settings: p.options.Settings})
	if err != nil {
		return nil, err
	}
	other.bin, other.password = p.bin, p.password
	err = other.run(ctx, "pg_basebackup", "-D", other.childPath("data"), "--checkpoint=fast", "--no-sync",
		"-h", loopback, "-p", strconv.Itoa(p.options.Port), "-U", Superuser)
	if err == nil && standby {
		err = os.WriteFile(filepath.Join(other.dataDir(), "standby.signal"), nil, 0o600)
	}
	if err != nil {
		return nil, fmt.Errorf("copy PostgreSQL: %w", err)
	}
	if err := other.Start(ctx); err != nil {
		return nil, err
	}
	return other, nil
}

// initialize builds the cluster aside, so that an interrupted initdb never
// leaves something that looks like one.
func (p *Postgres) initialize(ctx context.Context) error {
	draft := filepath.Join(p.options.Dir, "data.new")
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	args := []string{"-D", p.childPath("data.new"), "-U", Superuser, "--encoding=UTF8", "--locale=C", "--no-sync"}
	if p.options.Trust {
		args = append(args, "--auth=trust")
	} else {
		args = append(args, "--auth=scram-sha-256", "--pwfile="+p.childPath("password"))
	}
	if err := p.run(ctx, "initdb", args...); err != nil {
		return err
	}
	return os.Rename(draft, p.dataDir())
}

func (p *Postgres) ping(ctx context.Context) error {
	conn, err := pgconn.Connect(ctx, p.AdminURL("postgres"))
	if err != nil {
		return err
	}
	return conn.Close(ctx)
}
