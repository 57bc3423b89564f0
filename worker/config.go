package worker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/config"
)

// Config holds the settings. Each field is the CANARYQ_ variable of the same
// name, described in docs/settings.md. Start from [ConfigFromEnv] or [DefaultConfig].
type Config struct {
	DatabaseURL string
	// DirectDatabaseURL is for listening, where DatabaseURL leads to a transaction pooler.
	DirectDatabaseURL string
	Queues            []string

	Concurrency   int
	MaxAttempts   int
	Lease         time.Duration
	StallAfter    time.Duration
	JobTimeout    time.Duration
	ShutdownGrace time.Duration
	KeepDone      time.Duration
	KeepDead      time.Duration
	PayloadMemory int // In bytes, over all queues.

	// A handler that takes batches gets up to BatchSize jobs of a kind in one call, or those that have come within BatchWait.
	BatchSize int
	BatchWait time.Duration

	// Dispatch says which jobs the queue's workflow runs: [DispatchAuto], [DispatchTemporal] or [DispatchDirect].
	Dispatch string

	// Zero turns each of these alarms off.
	MaxWait        time.Duration
	MaxPause       time.Duration
	ExpectJobEvery time.Duration

	HandlerURL       string
	HandlerSecret    string
	HandlerCommand   string
	HandlerWorkflow  string
	HandlerTaskQueue string

	HTTPAddress string // Empty is DefaultHTTPAddress, if that is free.
	LogLevel    slog.Level
	LogJSON     bool

	// APIURL is where `canaryq serve` is reached, for callbacks and for links in alerts.
	APIURL string

	Alerts AlertConfig

	// PerQueue holds what differs for single queues, by name. A worker serves only those in Queues.
	PerQueue map[string]QueueConfig
}

// AlertConfig holds the alert settings of docs/settings.md, as they were typed. Its fields are
// named for their variables: SlackURL is CANARYQ_ALERT_SLACK_URL, and Escalation is CANARYQ_ESCALATION.
type AlertConfig = alert.Config

const (
	// DefaultHTTPAddress serves health and metrics.
	DefaultHTTPAddress = "127.0.0.1:9464"
	// Off, as HTTPAddress, serves nothing. In a queue's alerts, it removes a setting.
	Off = "off"

	maxConcurrency = 100_000
	maxBatchSize   = 10_000
)

// The values of [Config.Dispatch].
const (
	DispatchAuto     = "auto"     // The workflow runs a queue's jobs while they are slow and few.
	DispatchTemporal = "temporal" // It runs them all, while Temporal answers.
	DispatchDirect   = "direct"   // It runs none.
)

// DefaultConfig returns the settings of an empty environment.
func DefaultConfig() Config {
	return Config{
		Queues:        []string{"default"},
		Concurrency:   100,
		MaxAttempts:   20,
		Lease:         30 * time.Second,
		StallAfter:    30 * time.Second,
		MaxWait:       15 * time.Minute,
		MaxPause:      24 * time.Hour,
		JobTimeout:    15 * time.Minute,
		ShutdownGrace: 20 * time.Second,
		KeepDone:      24 * time.Hour,
		KeepDead:      30 * 24 * time.Hour,
		PayloadMemory: 128 << 20,
		BatchSize:     1,
		BatchWait:     time.Second,
		Dispatch:      DispatchAuto,
	}
}

// Queue returns the queue, for commands that act on one.
func (c Config) Queue() (string, error) {
	if len(c.Queues) != 1 {
		return "", errors.New("CANARYQ_QUEUE or CANARYQ_CONFIG lists several queues, and this command acts on one: pass --queue NAME")
	}
	return c.Queues[0], nil
}

var queueName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,100}$`)

const queueNameRule = "a queue's name is 1 to 100 letters, digits, dots, dashes and underscores"

// Validate returns the first mistake in the settings.
func (c Config) Validate() error {
	for _, queue := range c.Queues {
		if !queueName.MatchString(queue) {
			return fmt.Errorf("CANARYQ_QUEUE has %q: %s", queue, queueNameRule)
		}
	}
	dispatches := []string{DispatchAuto, DispatchTemporal, DispatchDirect}
	for _, rule := range []struct {
		holds  bool
		remedy string
	}{
		{len(c.Queues) > 0, "CANARYQ_QUEUE must name a queue"},
		{c.Concurrency >= 1 && c.Concurrency <= maxConcurrency, "CANARYQ_CONCURRENCY must be between 1 and 100000"},
		{slices.Contains(dispatches, cmp.Or(c.Dispatch, DispatchAuto)), "CANARYQ_DISPATCH must be auto, temporal or direct"},
		{c.BatchSize >= 1 && c.BatchSize <= maxBatchSize, "CANARYQ_BATCH_SIZE must be between 1 and 10000"},
		{c.BatchWait >= 0, "CANARYQ_BATCH_WAIT must not be negative"},
		{c.MaxAttempts >= 1, "CANARYQ_MAX_ATTEMPTS must be at least 1"},
		{c.Lease >= time.Second, "CANARYQ_LEASE must be at least 1s"},
		{c.StallAfter >= 0, "CANARYQ_STALL_AFTER must not be negative"},
		{c.MaxWait >= 0, "CANARYQ_MAX_WAIT must not be negative"},
		{c.MaxPause >= 0, "CANARYQ_MAX_PAUSE must not be negative"},
		{c.ExpectJobEvery >= 0, "CANARYQ_EXPECT_JOB_EVERY must not be negative"},
		{c.JobTimeout > 0, "CANARYQ_JOB_TIMEOUT must be more than 0s"},
		{c.ShutdownGrace >= 0, "CANARYQ_SHUTDOWN_GRACE must not be negative"},
		{c.PayloadMemory >= 1<<10, "CANARYQ_PAYLOAD_MEMORY must be at least 1KiB"},
		{c.KeepDone > 0, "CANARYQ_KEEP_DONE must be more than 0s"},
		{c.KeepDead > 0, "CANARYQ_KEEP_DEAD must be more than 0s"},
	} {
		if !rule.holds {
			return errors.New(rule.remedy)
		}
	}
	if _, err := config.BaseURL("CANARYQ_API_URL", c.APIURL); err != nil {
		return err
	}
	return c.validatePerQueue()
}
