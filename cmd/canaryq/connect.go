package main

import (
	"context"
	"strings"

	"go.temporal.io/sdk/client"

	"github.com/canaryq/canaryq/internal/config"
	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/starter"
	"github.com/canaryq/canaryq/worker"
)

// queueFlag is the --queue flag, which every command takes.
var queueFlag string

func loadConfig() (worker.Config, error) {
	settings, err := worker.ConfigFromEnv()
	if err != nil || queueFlag == "" {
		return settings, err
	}
	settings.Queues = config.SplitQueues(queueFlag)
	if err := settings.Validate(); err != nil {
		return settings, usagef("%s", strings.Replace(err.Error(), "CANARYQ_QUEUE", "--queue", 1))
	}
	return settings, nil
}

// openDatabase connects; the caller closes. The queue is settings.Queue().
func openDatabase(ctx context.Context) (*store.DB, worker.Config, error) {
	settings, err := loadConfig()
	if err != nil {
		return nil, settings, err
	}
	db, err := store.Open(ctx, settings.DatabaseURL)
	if err != nil {
		return nil, settings, err
	}
	if err := db.Ping(ctx); err != nil {
		db.Close()
		return nil, settings, err
	}
	return db, settings, nil
}

// withSchema runs do in a migrated database.
func withSchema(ctx context.Context, do func(db *store.DB) error) error {
	db, _, err := openDatabase(ctx)
	if err != nil {
		return err
	}
	defer db.Close()
	if err := db.CheckSchema(ctx); err != nil {
		return err
	}
	return do(db)
}

// withQueue runs do for the one configured queue, in a migrated database.
func withQueue(ctx context.Context, do func(db *store.DB, queue string) error) error {
	db, settings, err := openDatabase(ctx)
	if err != nil {
		return err
	}
	defer db.Close()
	queue, err := settings.Queue()
	if err != nil {
		return usageError{err}
	}
	if err := db.CheckSchema(ctx); err != nil {
		return err
	}
	return do(db, queue)
}

// withServers runs do for the one configured queue, or for all. It connects to a server only when that is asked for.
func withServers(allQueues bool, do func(operate.Queue) error) error {
	settings, err := loadConfig()
	if err != nil {
		return err
	}
	var q operate.Queue
	if !allQueues {
		if q.Name, err = settings.Queue(); err != nil {
			return usageError{err}
		}
	}
	var db *store.DB
	q.Database = func(ctx context.Context) (_ *store.DB, err error) {
		if db == nil {
			if db, _, err = openDatabase(ctx); err != nil {
				return nil, err
			}
		}
		return db, db.CheckSchema(ctx)
	}
	var temporal client.Client
	q.Temporal = func(ctx context.Context) (_ *starter.Queue, err error) {
		if temporal == nil {
			temporal, err = starter.Dial(ctx)
		}
		return starter.New(temporal, q.Name), err
	}
	err = do(q)
	if db != nil {
		db.Close()
	}
	if temporal != nil {
		temporal.Close()
	}
	return err
}
