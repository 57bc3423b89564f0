// Package config reads settings as people type them.
package config

import (
	"fmt"
	"slices"
	"strings"
)

// Environment holds every setting but those of alerts. [Fill] reads each from the variable
// that its tag names, as text, so that an empty one keeps its default and a bad one gets a remedy.
type Environment struct {
	DatabaseURL       Setting `envconfig:"CANARYQ_DATABASE_URL"`
	DirectDatabaseURL Setting `envconfig:"CANARYQ_DIRECT_DATABASE_URL"`
	Config            Setting `envconfig:"CANARYQ_CONFIG"`
	Queue             Setting `envconfig:"CANARYQ_QUEUE"`
	Concurrency       Setting `envconfig:"CANARYQ_CONCURRENCY"`
	Dispatch          Setting `envconfig:"CANARYQ_DISPATCH"`
	MaxAttempts       Setting `envconfig:"CANARYQ_MAX_ATTEMPTS"`
	Lease             Setting `envconfig:"CANARYQ_LEASE"`
	StallAfter        Setting `envconfig:"CANARYQ_STALL_AFTER"`
	MaxWait           Setting `envconfig:"CANARYQ_MAX_WAIT"`
	MaxPause          Setting `envconfig:"CANARYQ_MAX_PAUSE"`
	ExpectJobEvery    Setting `envconfig:"CANARYQ_EXPECT_JOB_EVERY"`
	JobTimeout        Setting `envconfig:"CANARYQ_JOB_TIMEOUT"`
	ShutdownGrace     Setting `envconfig:"CANARYQ_SHUTDOWN_GRACE"`
	KeepDone          Setting `envconfig:"CANARYQ_KEEP_DONE"`
	KeepDead          Setting `envconfig:"CANARYQ_KEEP_DEAD"`
	PayloadMemory     Setting `envconfig:"CANARYQ_PAYLOAD_MEMORY"`
	HandlerURL        Setting `envconfig:"CANARYQ_HANDLER_URL"`
	HandlerSecret     Setting `envconfig:"CANARYQ_HANDLER_SECRET"`
	HandlerCommand    Setting `envconfig:"CANARYQ_HANDLER_COMMAND"`
	HandlerWorkflow   Setting `envconfig:"CANARYQ_HANDLER_WORKFLOW"`
	HandlerTaskQueue  Setting `envconfig:"CANARYQ_HANDLER_TASK_QUEUE"`
	HTTPAddress       Setting `envconfig:"CANARYQ_HTTP_ADDRESS"`
	LogLevel          Setting `envconfig:"CANARYQ_LOG_LEVEL"`
	LogFormat         Setting `envconfig:"CANARYQ_LOG_FORMAT"`
	APIAddress        Setting `envconfig:"CANARYQ_API_ADDRESS"`
	APIURL            Setting `envconfig:"CANARYQ_API_URL"`
	TemporalUIURL     Setting `envconfig:"CANARYQ_TEMPORAL_UI_URL"`
	AdminToken        Setting `envconfig:"CANARYQ_ADMIN_TOKEN"`
	ProducerToken     Setting `envconfig:"CANARYQ_PRODUCER_TOKEN"`
	ViewerToken       Setting `envconfig:"CANARYQ_VIEWER_TOKEN"`
	PostgresBin       Setting `envconfig:"CANARYQ_POSTGRES_BIN"`
}

// A Setting is a variable's value without the spaces around it.
type Setting string

// SplitQueues reads a comma-separated list of queues.
func SplitQueues(list string) []string {
	var queues []string
	for queue := range strings.SplitSeq(list, ",") {
		if queue = strings.TrimSpace(queue); queue != "" && !slices.Contains(queues, queue) {
			queues = append(queues, queue)
		}
	}
	return queues
}

// Parse sets into, unless the value is empty. Its error says what is wanted.
func Parse[T any](into *T, name string, value Setting, read func(string) (T, error), want string) error {
	if value == "" {
		return nil
	}
	parsed, err := read(strings.ToLower(strings.ReplaceAll(string(value), " ", "")))
	if err != nil {
		return fmt.Errorf("CANARYQ_%s is %q: set it to %s", name, value, want)
	}
	*into = parsed
	return nil
}
