package worker

import (
	"errors"
	"fmt"
	"strings"

	"github.com/canaryq/canaryq/internal/config"
)

// takeEntry checks an entry of CANARYQ_CONFIG, and takes it if it is a queue's.
func (c *Config) takeEntry(entry config.Entry) error {
	if err := checkEntry(entry); err != nil || entry.Queue == "" {
		return err
	}
	if c.PerQueue == nil {
		c.PerQueue = map[string]QueueConfig{}
		c.Queues = nil
	}
	queue, known := c.PerQueue[entry.Queue]
	if entry.Kind == "" {
		copyFields(&queue, entry.Settings, entry.Field)
		copyFields(&queue.Alerts, entry.Settings, entry.Field)
	} else {
		if queue.Kinds == nil {
			queue.Kinds = map[string]KindConfig{}
		}
		kind := queue.Kinds[entry.Kind]
		copyFields(&kind, entry.Settings, entry.Field)
		queue.Kinds[entry.Kind] = kind
	}
	c.PerQueue[entry.Queue] = queue
	if known {
		return nil
	}
	c.Queues = append(c.Queues, entry.Queue)
	if !queueName.MatchString(entry.Queue) {
		return fmt.Errorf("%q cannot be a queue: %s", entry.Queue, queueNameRule)
	}
	return nil
}

// checkEntry refuses a setting that is not one of its table, and a value that its variable could not have.
func checkEntry(entry config.Entry) error {
	key := config.KeyOf(entry.Name)
	switch {
	case entry.Field == "":
		return nil
	case entry.Queue != "" && !hasField[QueueConfig](entry.Field) && !hasField[AlertConfig](entry.Field):
		return fmt.Errorf("%s holds for the whole worker: move it above the first table", key)
	case entry.Kind != "" && !hasField[KindConfig](entry.Field):
		return fmt.Errorf("%s holds for a whole queue: move it to [%s], or give the kind a queue of its own", key, entry.Key[:2])
	}
	alone := DefaultConfig()
	copyFields(&alone, entry.Settings, entry.Field)
	if err := alone.Validate(); err != nil {
		return errors.New(strings.Replace(err.Error(), entry.Name, key, 1))
	}
	return nil
}
