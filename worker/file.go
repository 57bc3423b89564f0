package worker

import (
	"errors"
	"fmt"
	"strings"

	"github.com/canaryq/canaryq/internal/config"
)

// takeEntry checks an entry of CANARYQ_CONFIG, and takes it if it is a queue's.
func (c *Config) takeEntry(entry config.Entry) error {
	read, fields, err := parseEntry(entry)
	if err != nil || entry.Queue == "" {
		return err
	}
	if c.PerQueue == nil {
		c.PerQueue = map[string]QueueConfig{}
		c.Queues = nil
	}
	queue, known := c.PerQueue[entry.Queue]
	if entry.Kind == "" {
		copyFields(&queue, read, fields...)
		copyFields(&queue.Alerts, read, fields...)
	} else {
		if queue.Kinds == nil {
			queue.Kinds = map[string]KindConfig{}
		}
		kind := queue.Kinds[entry.Kind]
		copyFields(&kind, read, fields...)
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

// parseEntry reads and validates an entry as its variable would be. It names the field, unless the entry has no value.
func parseEntry(entry config.Entry) (read variables, fields []string, err error) {
	if entry.Name == "" {
		return read, nil, nil
	}
	if err := checkPlace(entry); err != nil || entry.Value == "" {
		return read, nil, err
	}
	field := fieldOfSetting[entry.Name]
	key := config.KeyOf(entry.Name)
	if err := config.Set(&read, field, key, entry.Value); err != nil {
		return read, nil, err
	}
	alone := DefaultConfig()
	copyFields(&alone, read, field)
	if err := alone.Validate(); err != nil {
		return read, nil, errors.New(strings.Replace(err.Error(), entry.Name, key, 1))
	}
	return read, []string{field}, nil
}

// checkPlace refuses a key that is no setting, or that is not one of its table.
func checkPlace(entry config.Entry) error {
	key := entry.Key[len(entry.Key)-1]
	field := fieldOfSetting[entry.Name]
	switch {
	case field == "" || field == "File":
		near := config.Nearest(entry.Name, settingNames)
		if near != "" && near != entry.Name {
			return fmt.Errorf("unknown key %q: did you mean %s?", key, config.KeyOf(near))
		}
		return fmt.Errorf("unknown key %q: docs/settings.md lists the settings", key)
	case entry.Queue != "" && !hasField[QueueConfig](field) && !hasField[AlertConfig](field):
		return fmt.Errorf("%s holds for the whole worker: move it above the first table", key)
	case entry.Kind != "" && !hasField[KindConfig](field):
		return fmt.Errorf("%s holds for a whole queue: move it to [%s], or give the kind a queue of its own", key, entry.Key[:2])
	default:
		return nil
	}
}
