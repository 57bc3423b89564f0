package worker

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/config"
)

// These map each setting's variable to its field's name, which is the same in [Config], [QueueConfig] and [KindConfig].
var (
	alertFields   = config.Fields(reflect.TypeFor[AlertConfig]())
	settingFields = config.Fields(reflect.TypeFor[config.Environment](), reflect.TypeFor[AlertConfig]())
)

// readFile checks every entry of CANARYQ_CONFIG, and returns its queues and their settings.
func readFile(file config.File) (queues []string, perQueue map[string]QueueConfig, err error) {
	var mistakes []error
	for _, table := range file.Tables {
		if perQueue == nil {
			perQueue = map[string]QueueConfig{}
		}
		queue, known := perQueue[table.Queue]
		if !known {
			queues = append(queues, table.Queue)
			if !queueName.MatchString(table.Queue) {
				mistakes = append(mistakes, file.At(table.Key, fmt.Errorf("%q cannot be a queue: %s", table.Queue, queueNameRule)))
			}
		}
		if table.Kind != "" {
			if queue.Kinds == nil {
				queue.Kinds = map[string]KindConfig{}
			}
			queue.Kinds[table.Kind] = KindConfig{}
		}
		perQueue[table.Queue] = queue
	}
	for _, entry := range file.Entries {
		if len(mistakes) == mostMistakes {
			break
		}
		if err := readEntry(file, entry, perQueue); err != nil {
			mistakes = append(mistakes, err)
		}
	}
	return queues, perQueue, errors.Join(mistakes...)
}

const mostMistakes = 10

// readEntry parses an entry as its variable would be, and stores it with its queue or kind.
func readEntry(file config.File, entry config.Entry, perQueue map[string]QueueConfig) error {
	if err := checkPlace(entry); err != nil {
		return file.At(entry.Key, err)
	}
	value, err := file.Value(entry)
	if err != nil || value == "" {
		return err
	}
	parsed, err := parseSettings(func(name string) (string, error) { return map[string]string{entry.Name: value}[name], nil })
	if err != nil {
		return file.At(entry.Key, errors.New(strings.Replace(err.Error(), entry.Name, config.KeyOf(entry.Name), 1)))
	}
	switch queue, field := perQueue[entry.Queue], settingFields[entry.Name]; {
	case entry.Kind != "":
		kind := queue.Kinds[entry.Kind]
		copyField(&kind, parsed, field)
		queue.Kinds[entry.Kind] = kind
	case entry.Queue != "" && alertFields[entry.Name] != "":
		copyField(&queue.Alerts, parsed.Alerts, field)
		perQueue[entry.Queue] = queue
	case entry.Queue != "":
		copyField(&queue, parsed, field)
		perQueue[entry.Queue] = queue
	}
	return nil
}

// checkPlace refuses a key that is no setting, or that is not one of its table.
func checkPlace(entry config.Entry) error {
	key, field := entry.Key[len(entry.Key)-1], settingFields[entry.Name]
	_, ofKinds := reflect.TypeFor[KindConfig]().FieldByName(field)
	_, ofQueues := reflect.TypeFor[QueueConfig]().FieldByName(field)
	switch {
	case field == "" || field == "Config":
		if near := config.Nearest(entry.Name, slices.Sorted(maps.Keys(settingFields))); near != "" && near != entry.Name {
			return fmt.Errorf("unknown key %q: did you mean %s?", key, config.KeyOf(near))
		}
		return fmt.Errorf("unknown key %q: docs/settings.md lists the settings", key)
	case entry.Queue != "" && !ofQueues && alertFields[entry.Name] == "":
		return fmt.Errorf("%s holds for the whole worker: move it above the first table", key)
	case entry.Kind != "" && !ofKinds:
		return fmt.Errorf("%s holds for a whole queue: move it to [%s], or give the kind a queue of its own", key, entry.Key[:2])
	default:
		return nil
	}
}

// copyField copies the named field between two structs of settings, even if it is zero.
func copyField[To, From any](to *To, from From, name string) {
	target := reflect.ValueOf(to).Elem().FieldByName(name)
	if target.Kind() == reflect.Pointer {
		target.Set(reflect.New(target.Type().Elem()))
	}
	reflect.Indirect(target).Set(reflect.ValueOf(from).FieldByName(name))
}
