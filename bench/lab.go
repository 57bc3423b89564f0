package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.temporal.io/sdk/client"

	"github.com/canaryq/canaryq/internal/devstack"
)

// workerRole is an ordinary role, as in production.
const workerRole = "worker"

var quiet = slog.New(slog.DiscardHandler)

// A lab is one PostgreSQL with its default settings, and one Temporal dev server.
type lab struct {
	ctx      context.Context
	dir      string
	postgres *devstack.Postgres
	temporal *devstack.Temporal
	client   client.Client
	admin    *pgxpool.Pool
	made     int

	results map[string]result
	notes   []string
}

func openLab(ctx context.Context) *lab {
	l := &lab{ctx: ctx, dir: *keep, results: map[string]result{}}
	if l.dir == "" {
		l.dir = must(os.MkdirTemp("", "canaryq-bench-"))
	}
	build := exec.CommandContext(ctx, "go", "build", "-o", l.dir, "./canaryqworker", "./riverworker")
	build.Stderr = os.Stderr
	check(build.Run())
	l.postgres = must(devstack.StartPostgres(ctx, devstack.Server{Dir: filepath.Join(l.dir, "postgres")}, "--auth=trust"))
	l.temporal = must(devstack.StartTemporal(ctx, devstack.Server{
		Dir: filepath.Join(l.dir, "temporal"), Args: []string{"--headless", "--db-filename", "temporal.db"},
	}))
	l.client = must(client.DialContext(ctx, client.Options{HostPort: l.temporal.Address(), Logger: quiet}))
	l.admin = must(pgxpool.New(ctx, l.postgres.AdminURL("postgres")))
	must(l.admin.Exec(ctx, "DO $$ BEGIN CREATE ROLE "+workerRole+" LOGIN; EXCEPTION WHEN duplicate_object THEN END $$"))
	return l
}

func (l *lab) close() {
	l.client.Close()
	l.admin.Close()
	check(l.temporal.Stop())
	check(l.postgres.Stop())
	if *keep == "" {
		check(os.RemoveAll(l.dir))
	}
}

func (l *lab) note(format string, args ...any) {
	l.notes = append(l.notes, fmt.Sprintf(format, args...))
	fmt.Fprintln(os.Stderr, "  ", l.notes[len(l.notes)-1])
}

func (l *lab) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-l.ctx.Done():
		panic(l.ctx.Err())
	}
}

// A database holds one run. Its name is also the queue's.
type database struct {
	*lab
	name string
	pool *pgxpool.Pool
}

func (l *lab) newDatabase(template string) *database {
	l.made++
	name := fmt.Sprint("run", l.made)
	must(l.admin.Exec(l.ctx, "DROP DATABASE IF EXISTS "+name)) // With -keep, an interrupted run may have left it.
	must(l.admin.Exec(l.ctx, "CREATE DATABASE "+name+" TEMPLATE "+template))
	return &database{lab: l, name: name, pool: must(pgxpool.New(l.ctx, l.postgres.AdminURL(name)+fmt.Sprint("&pool_max_conns=", producers)))}
}

// clone copies a loaded database, so that each round starts from the same pages.
func (d *database) clone() *database {
	d.pool.Reset()
	return d.newDatabase(d.name)
}

func (d *database) drop() {
	d.pool.Close()
	must(d.admin.Exec(d.ctx, "DROP DATABASE "+d.name+" WITH (FORCE)"))
}

func (d *database) exec(sql string, args ...any) { must(d.pool.Exec(d.ctx, sql, args...)) }

func (d *database) count(sql string) (n int) {
	check(d.pool.QueryRow(d.ctx, sql).Scan(&n))
	return n
}

func (d *database) workerURL() string { return d.postgres.URL(workerRole, "", d.name) }
