package main

import (
	"flag"

	"github.com/jackc/pgx/v5/pgxpool"
)

var keep = flag.String("keep", "", "keep the servers' data in this existing folder, given by its full path, so that the next run need not fill the large tables again")

// shared returns a database that is filled once, and that its cases only read.
func (l *lab) shared(name string, fill func(*database)) *database {
	var exists bool
	check(l.admin.QueryRow(l.ctx, `SELECT EXISTS (SELECT FROM pg_database WHERE datname = $1)`, name).Scan(&exists))
	if !exists { // It gets its name last, so that an interrupted run leaves none half full.
		d := l.newDatabase("template1")
		l.note("Filling %s took %.0f s", name, timed(func() { fill(d); d.exec("CHECKPOINT") }).Seconds())
		d.pool.Close()
		must(l.admin.Exec(l.ctx, "ALTER DATABASE "+d.name+" RENAME TO "+name))
	}
	// Compiling a floor's statement would take longer than running it.
	must(l.admin.Exec(l.ctx, "ALTER DATABASE "+name+" SET jit = off"))
	return &database{lab: l, name: name, pool: must(pgxpool.New(l.ctx, l.postgres.AdminURL(name)))}
}
