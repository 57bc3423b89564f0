package worker

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/alert"
)

// QueueConfig holds the settings in which one queue differs from its worker's
// [Config], as a [queues.NAME] table of CANARYQ_CONFIG does. A field that is zero
// or nil keeps the worker's setting. Any handler here replaces the worker's.
type QueueConfig struct {
	Concurrency   int
	MaxAttempts   int
	Lease         time.Duration
	JobTimeout    time.Duration
	KeepDone      time.Duration
	KeepDead      time.Duration
	ShutdownGrace *time.Duration
	Dispatch      string
	BatchSize     int
	BatchWait     *time.Duration

	StallAfter     *time.Duration
	MaxWait        *time.Duration
	MaxPause       *time.Duration
	ExpectJobEvery *time.Duration

	HandlerURL       string
	HandlerSecret    string
	HandlerCommand   string
	HandlerWorkflow  string
	HandlerTaskQueue string

	// Alerts replaces the worker's, field by field. [Off] removes a setting, and
	// as a channel's URL or key it removes the channel.
	Alerts AlertConfig

	Kinds map[string]KindConfig
}

// KindConfig holds the settings in which one kind differs from its queue, as a
// [queues.NAME.kinds.KIND] table does. A field that is zero keeps the queue's setting.
type KindConfig struct {
	// Concurrency is the most of the queue's slots that the kind takes in this worker.
	Concurrency int
	MaxAttempts int
	JobTimeout  time.Duration
	BatchSize   int
	BatchWait   *time.Duration
	// StallAfter is how long the kind may be failing before an alert.
	StallAfter *time.Duration

	HandlerURL       string
	HandlerSecret    string
	HandlerCommand   string
	HandlerWorkflow  string
	HandlerTaskQueue string
}

// ForQueue returns the settings that hold in a queue.
func (c Config) ForQueue(name string) Config {
	own := c.PerQueue[name]
	c.Queues = []string{name}
	c.PerQueue = nil
	alerts := c.Alerts
	overlay(&alerts, own.Alerts)
	c = override(c, own)
	c.Alerts = alert.Without(alerts, Off)
	return c
}

// override replaces each setting that own has, in the field of the same name.
func override[T QueueConfig | KindConfig](c Config, own T) Config {
	handler := handlerOf(own)
	if handler.HandlerURL+handler.HandlerCommand+handler.HandlerWorkflow != "" {
		c.HandlerURL, c.HandlerCommand, c.HandlerWorkflow = "", "", ""
		if handler.HandlerWorkflow == "" {
			c.HandlerTaskQueue = ""
		}
	}
	overlay(&c, own)
	return c
}

// failingAfter returns the StallAfter of each kind that has its own.
func (q QueueConfig) failingAfter() map[string]time.Duration {
	graces := map[string]time.Duration{}
	for name, kind := range q.Kinds {
		if kind.StallAfter != nil {
			graces[name] = *kind.StallAfter
		}
	}
	return graces
}

func (c Config) validatePerQueue() error {
	for _, name := range slices.Sorted(maps.Keys(c.PerQueue)) {
		queue := c.ForQueue(name)
		kinds := c.PerQueue[name].Kinds
		if err := queue.Validate(); err != nil {
			return c.inQueue(name, err)
		}
		for _, kind := range slices.Sorted(maps.Keys(kinds)) {
			if kind == "" || kind != strings.TrimSpace(kind) {
				return fmt.Errorf("queue %s has settings for kind %q, which no job can have", name, kind)
			}
			if err := override(queue, kinds[kind]).Validate(); err != nil {
				return fmt.Errorf("queue %s: kind %q: %w", name, kind, err)
			}
		}
	}
	return nil
}

// inQueue names the queue in an error, if the queue has settings of its own.
func (c Config) inQueue(name string, err error) error {
	if _, own := c.PerQueue[name]; own {
		return fmt.Errorf("queue %s: %w", name, err)
	}
	return err
}
