package main

import (
	"context"
	"strings"

	"github.com/canaryq/canaryq/internal/config"
	"github.com/canaryq/canaryq/internal/store"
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

func oneQueue() (string, error) {
	settings, err := loadConfig()
	if err != nil {
		return "", err
	}
	queue, err := settings.Queue()
	if err != nil {
		return "", usagef("%s", err)
	}
	return queue, nil
}
