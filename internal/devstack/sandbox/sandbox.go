// Package sandbox runs canaryq on local servers of its own: `canaryq dev` and `canaryq demo`.
package sandbox

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"path/filepath"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/devstack"
	"github.com/canaryq/canaryq/worker"
)

const (
	database = "postgres"
	// The worker is no superuser, or no policy could blind it.
	workerRole = "worker"
)

// A stack is a migrated PostgreSQL and a Temporal server.
type stack struct {
	postgres *devstack.Postgres
	temporal *devstack.Temporal
}

// withStack starts the servers in dir, and stops them when run returns.
func withStack(ctx context.Context, dir string, postgres, temporal devstack.Server, run func(*stack) error) (err error) {
	s := &stack{}
	postgres.Dir = filepath.Join(dir, "postgres")
	temporal.Dir = filepath.Join(dir, "temporal")
	// PostgreSQL comes first, since its lock keeps a second stack out of the folder.
	if s.postgres, err = devstack.StartPostgres(ctx, postgres); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.postgres.Stop()) }()
	if err := s.migrate(ctx); err != nil {
		return err
	}
	if s.temporal, err = devstack.StartTemporal(ctx, temporal); err != nil {
		return err
	}
	return errors.Join(run(s), s.temporal.Stop())
}

func (s *stack) adminURL() string  { return s.postgres.AdminURL(database) }
func (s *stack) workerURL() string { return s.postgres.URL(workerRole, s.derive(workerRole), database) }

// derive makes a secret that stays the same from run to run.
func (s *stack) derive(purpose string) string {
	derived := sha256.Sum256([]byte(purpose + s.postgres.Password))
	return hex.EncodeToString(derived[:16])
}

func (s *stack) migrate(ctx context.Context) error {
	conn, err := pgx.Connect(ctx, s.adminURL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, `DO $$BEGIN CREATE ROLE `+workerRole+` LOGIN PASSWORD '`+s.derive(workerRole)+`';
		EXCEPTION WHEN duplicate_object THEN END$$`)
	if err != nil {
		return err
	}
	return worker.Migrate(ctx, s.adminURL(), worker.Roles{Workers: []string{workerRole}})
}

// worker returns a worker on this stack, whatever servers the settings name.
func (s *stack) worker(settings worker.Config) *worker.Worker {
	settings.DatabaseURL, settings.DirectDatabaseURL = s.workerURL(), ""
	w := worker.New(settings)
	w.Temporal = new(s.temporal.ClientOptions())
	return w
}
