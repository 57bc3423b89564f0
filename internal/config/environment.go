package config

import (
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kelseyhightower/envconfig"
)

// environment is read as text, so that an empty variable keeps its default and
// a bad one gets a remedy.
type environment struct {
	DatabaseURL      setting `envconfig:"CANARYQ_DATABASE_URL"`
	Queue            setting `envconfig:"CANARYQ_QUEUE"`
	Concurrency      setting `envconfig:"CANARYQ_CONCURRENCY"`
	MaxAttempts      setting `envconfig:"CANARYQ_MAX_ATTEMPTS"`
	Lease            setting `envconfig:"CANARYQ_LEASE"`
	StallAfter       setting `envconfig:"CANARYQ_STALL_AFTER"`
	JobTimeout       setting `envconfig:"CANARYQ_JOB_TIMEOUT"`
	ShutdownGrace    setting `envconfig:"CANARYQ_SHUTDOWN_GRACE"`
	KeepDone         setting `envconfig:"CANARYQ_KEEP_DONE"`
	KeepDead         setting `envconfig:"CANARYQ_KEEP_DEAD"`
	HandlerURL       setting `envconfig:"CANARYQ_HANDLER_URL"`
	HandlerSecret    setting `envconfig:"CANARYQ_HANDLER_SECRET"`
	HandlerCommand   setting `envconfig:"CANARYQ_HANDLER_COMMAND"`
	HandlerWorkflow  setting `envconfig:"CANARYQ_HANDLER_WORKFLOW"`
	HandlerTaskQueue setting `envconfig:"CANARYQ_HANDLER_TASK_QUEUE"`
	HTTPAddress      setting `envconfig:"CANARYQ_HTTP_ADDRESS"`
	LogLevel         setting `envconfig:"CANARYQ_LOG_LEVEL"`
	LogFormat        setting `envconfig:"CANARYQ_LOG_FORMAT"`
}

// A setting is a variable's value without the spaces around it.
type setting string

func (s *setting) Decode(value string) error {
	*s = setting(strings.TrimSpace(value))
	return nil
}

// Load reads and validates the environment.
func Load() (Config, error) {
	var env environment
	if err := envconfig.Process("", &env); err != nil {
		return Config{}, err
	}
	c := Default()
	c.DatabaseURL, c.HTTPAddress = string(env.DatabaseURL), strings.ToLower(string(env.HTTPAddress))
	c.HandlerURL, c.HandlerSecret = string(env.HandlerURL), string(env.HandlerSecret)
	c.HandlerCommand = string(env.HandlerCommand)
	c.HandlerWorkflow, c.HandlerTaskQueue = string(env.HandlerWorkflow), string(env.HandlerTaskQueue)
	if env.Queue != "" {
		c.Queues = SplitQueues(string(env.Queue))
	}

	const number, duration = "a whole number", "a duration such as 30s, 15m or 24h"
	for _, err := range []error{
		parse(&c.Concurrency, "CONCURRENCY", env.Concurrency, strconv.Atoi, number),
		parse(&c.MaxAttempts, "MAX_ATTEMPTS", env.MaxAttempts, strconv.Atoi, number),
		parse(&c.Lease, "LEASE", env.Lease, time.ParseDuration, duration),
		parse(&c.StallAfter, "STALL_AFTER", env.StallAfter, time.ParseDuration, duration),
		parse(&c.JobTimeout, "JOB_TIMEOUT", env.JobTimeout, time.ParseDuration, duration),
		parse(&c.ShutdownGrace, "SHUTDOWN_GRACE", env.ShutdownGrace, time.ParseDuration, duration),
		parse(&c.KeepDone, "KEEP_DONE", env.KeepDone, time.ParseDuration, duration),
		parse(&c.KeepDead, "KEEP_DEAD", env.KeepDead, time.ParseDuration, duration),
		parse(&c.LogLevel, "LOG_LEVEL", env.LogLevel, parseLevel, "debug, info, warn or error"),
		parse(&c.LogJSON, "LOG_FORMAT", env.LogFormat, parseFormat, "text or json"),
		envconfig.Process("", &c.Alerts),
	} {
		if err != nil {
			return Config{}, err
		}
	}
	return c, c.Validate()
}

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

func parse[T any](into *T, name string, value setting, read func(string) (T, error), want string) error {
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

func parseLevel(value string) (slog.Level, error) {
	var level slog.Level
	err := level.UnmarshalText([]byte(value))
	return level, err
}

func parseFormat(value string) (isJSON bool, err error) {
	if value != "text" && value != "json" {
		return false, strconv.ErrSyntax
	}
	return value == "json", nil
}
