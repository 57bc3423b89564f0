// Package config reads settings as people type them. The library envconfig reads
// the environment, and files of secrets and a TOML file fill in what that leaves blank.
package config

import "github.com/canaryq/canaryq/internal/alert"

// Settings lists every setting. A worker's have the names of their fields in its Config.
type Settings struct {
	alert.Config

	DatabaseURL       string `envconfig:"CANARYQ_DATABASE_URL"`
	DirectDatabaseURL string `envconfig:"CANARYQ_DIRECT_DATABASE_URL"`
	File              string `envconfig:"CANARYQ_CONFIG"`
	Queues            list   `envconfig:"CANARYQ_QUEUE"`

	Concurrency    number `envconfig:"CANARYQ_CONCURRENCY"`
	BatchSize      number `envconfig:"CANARYQ_BATCH_SIZE"`
	BatchWait      period `envconfig:"CANARYQ_BATCH_WAIT"`
	Dispatch       word   `envconfig:"CANARYQ_DISPATCH"`
	MaxAttempts    number `envconfig:"CANARYQ_MAX_ATTEMPTS"`
	Lease          period `envconfig:"CANARYQ_LEASE"`
	StallAfter     period `envconfig:"CANARYQ_STALL_AFTER"`
	MaxWait        limit  `envconfig:"CANARYQ_MAX_WAIT"`
	MaxPause       limit  `envconfig:"CANARYQ_MAX_PAUSE"`
	ExpectJobEvery limit  `envconfig:"CANARYQ_EXPECT_JOB_EVERY"`
	JobTimeout     period `envconfig:"CANARYQ_JOB_TIMEOUT"`
	ShutdownGrace  period `envconfig:"CANARYQ_SHUTDOWN_GRACE"`
	KeepDone       period `envconfig:"CANARYQ_KEEP_DONE"`
	KeepDead       period `envconfig:"CANARYQ_KEEP_DEAD"`
	PayloadMemory  size   `envconfig:"CANARYQ_PAYLOAD_MEMORY"`

	HandlerURL       string `envconfig:"CANARYQ_HANDLER_URL"`
	HandlerSecret    string `envconfig:"CANARYQ_HANDLER_SECRET"`
	HandlerCommand   string `envconfig:"CANARYQ_HANDLER_COMMAND"`
	HandlerWorkflow  string `envconfig:"CANARYQ_HANDLER_WORKFLOW"`
	HandlerTaskQueue string `envconfig:"CANARYQ_HANDLER_TASK_QUEUE"`

	HTTPAddress word   `envconfig:"CANARYQ_HTTP_ADDRESS"`
	LogLevel    level  `envconfig:"CANARYQ_LOG_LEVEL"`
	LogJSON     isJSON `envconfig:"CANARYQ_LOG_FORMAT"`

	APIAddress    string `envconfig:"CANARYQ_API_ADDRESS"`
	APIURL        string `envconfig:"CANARYQ_API_URL"`
	TemporalUIURL string `envconfig:"CANARYQ_TEMPORAL_UI_URL"`
	AdminToken    string `envconfig:"CANARYQ_ADMIN_TOKEN"`
	ProducerToken string `envconfig:"CANARYQ_PRODUCER_TOKEN"`
	ViewerToken   string `envconfig:"CANARYQ_VIEWER_TOKEN"`
	PostgresBin   string `envconfig:"CANARYQ_POSTGRES_BIN"`
}
