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

// openDatabase connects; the caller closes.
func openDatabase(ctx context.Context) (*store.DB, worker.Config, error) {
	settings, err := loadConfig()
	if err != nil {
		return nil, settings, err
	}
	db, err := store.Connect(ctx, settings.DatabaseURL)
	return db, settings, err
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
