// Package sandbox runs canaryq on local servers of its own: `canaryq dev` and `canaryq demo`.
package sandbox

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"path/filepath"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/canaryq/canaryq/internal/devstack"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/mapping"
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

func startStack(ctx context.Context, dir string, postgresPort int, temporal devstack.TemporalOptions) (*stack, error) {
	s := &stack{}
	var both errgroup.Group
	both.Go(func() (err error) {
		s.postgres, err = devstack.StartPostgres(ctx, devstack.PostgresOptions{Dir: filepath.Join(dir, "postgres"), Port: postgresPort})
		if err != nil {
			return err
		}
		return s.migrate(ctx)
	})
	both.Go(func() (err error) {
		temporal.Dir = filepath.Join(dir, "temporal")
		s.temporal, err = devstack.StartTemporal(ctx, temporal)
		return err
	})
	if err := both.Wait(); err != nil {
		return nil, errors.Join(err, s.stop())
	}
	return s, nil
}

func (s *stack) stop() error {
	var err error
	if s.temporal != nil {
		err = s.temporal.Stop()
	}
	if s.postgres != nil {
		err = errors.Join(err, s.postgres.Stop())
	}
	return err
}

func (s *stack) adminURL() string  { return s.postgres.AdminURL(database) }
func (s *stack) workerURL() string { return s.postgres.URL(workerRole, s.workerPassword(), database) }

func (s *stack) workerPassword() string { return s.derive(workerRole) }

// derive makes a secret that stays the same from run to run.
func (s *stack) derive(purpose string) string {
	derived := sha256.Sum256([]byte(purpose + s.postgres.Password()))
	return hex.EncodeToString(derived[:16])
}

func (s *stack) migrate(ctx context.Context) error {
	db, err := store.Open(ctx, s.adminURL())
	if err != nil {
		return err
	}
	defer db.Close()
	err = db.Tx(ctx, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `DO $$BEGIN CREATE ROLE `+workerRole+` LOGIN PASSWORD `+mapping.Literal(s.workerPassword())+`;
			EXCEPTION WHEN duplicate_object THEN END$$`)
		return err
	})
	if err != nil {
		return err
	}
	return admin.Migrate(ctx, db, admin.Roles{Workers: []string{workerRole}})
}

// worker returns a worker on this stack, whatever servers the settings name.
func (s *stack) worker(settings worker.Config) *worker.Worker {
	settings.DatabaseURL, settings.DirectDatabaseURL = s.workerURL(), ""
	w := worker.New(settings)
	w.Temporal = new(s.temporal.ClientOptions())
	return w
}
