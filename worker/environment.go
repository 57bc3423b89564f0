package worker

import (
	"log/slog"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/canaryq/canaryq/internal/config"
)

// ConfigFromEnv reads and validates the environment, the file that CANARYQ_CONFIG
// names, and those that hold secrets. A variable or a key that is no setting is an error.
func ConfigFromEnv() (Config, error) {
	if err := config.RefuseUnknown(os.Environ(), slices.Sorted(maps.Keys(settingFields))); err != nil {
		return Config{}, err
	}
	file, err := config.Open()
	if err != nil {
		return Config{}, err
	}
	queues, perQueue, err := readFile(file)
	if err != nil {
		return Config{}, err
	}
	c, err := parseSettings(func(name string) (string, error) {
		value, err := file.Lookup(name)
		if value == "" && name == "CANARYQ_QUEUE" {
			value = strings.Join(queues, ",")
		}
		return value, err
	})
	if err != nil {
		return Config{}, err
	}
	c.PerQueue = perQueue
	return c, c.Validate()
}

// parseSettings validates the settings that lookup returns as they were typed.
func parseSettings(lookup func(name string) (string, error)) (Config, error) {
	var env config.Environment
	if err := config.Fill(&env, lookup); err != nil {
		return Config{}, err
	}
	c := DefaultConfig()
	c.DatabaseURL, c.HTTPAddress = string(env.DatabaseURL), strings.ToLower(string(env.HTTPAddress))
	c.DirectDatabaseURL, c.APIURL = string(env.DirectDatabaseURL), string(env.APIURL)
	c.HandlerURL, c.HandlerSecret = string(env.HandlerURL), string(env.HandlerSecret)
	c.HandlerCommand = string(env.HandlerCommand)
	c.HandlerWorkflow, c.HandlerTaskQueue = string(env.HandlerWorkflow), string(env.HandlerTaskQueue)
	if env.Dispatch != "" {
		c.Dispatch = strings.ToLower(string(env.Dispatch))
	}
	if env.Queue != "" {
		c.Queues = config.SplitQueues(string(env.Queue))
	}

	const number, duration = "a whole number", "a duration such as 30s, 15m or 24h"
	for _, err := range []error{
		config.Parse(&c.Concurrency, "CONCURRENCY", env.Concurrency, strconv.Atoi, number),
		config.Parse(&c.MaxAttempts, "MAX_ATTEMPTS", env.MaxAttempts, strconv.Atoi, number),
		config.Parse(&c.Lease, "LEASE", env.Lease, time.ParseDuration, duration),
		config.Parse(&c.StallAfter, "STALL_AFTER", env.StallAfter, time.ParseDuration, duration),
		config.Parse(&c.MaxWait, "MAX_WAIT", env.MaxWait, parseLimit, duration+", or off"),
		config.Parse(&c.MaxPause, "MAX_PAUSE", env.MaxPause, parseLimit, duration+", or off"),
		config.Parse(&c.ExpectJobEvery, "EXPECT_JOB_EVERY", env.ExpectJobEvery, parseLimit, duration+", or off"),
		config.Parse(&c.JobTimeout, "JOB_TIMEOUT", env.JobTimeout, time.ParseDuration, duration),
		config.Parse(&c.ShutdownGrace, "SHUTDOWN_GRACE", env.ShutdownGrace, time.ParseDuration, duration),
		config.Parse(&c.KeepDone, "KEEP_DONE", env.KeepDone, time.ParseDuration, duration),
		config.Parse(&c.KeepDead, "KEEP_DEAD", env.KeepDead, time.ParseDuration, duration),
		config.Parse(&c.PayloadMemory, "PAYLOAD_MEMORY", env.PayloadMemory, parseSize, "a size such as 128MiB or 1GB"),
		config.Parse(&c.LogLevel, "LOG_LEVEL", env.LogLevel, parseLevel, "debug, info, warn or error"),
		config.Parse(&c.LogJSON, "LOG_FORMAT", env.LogFormat, parseFormat, "text or json"),
		config.Fill(&c.Alerts, lookup),
	} {
		if err != nil {
			return Config{}, err
		}
	}
	return c, c.Validate()
}

func parseSize(value string) (int, error) {
	size, err := humanize.ParseBytes(value)
	return int(min(size, math.MaxInt/2)), err
}

func parseLimit(value string) (time.Duration, error) {
	if value == Off {
		return 0, nil
	}
	return time.ParseDuration(value)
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
