package worker

import (
	"maps"
	"os"
	"reflect"
	"slices"

	"github.com/canaryq/canaryq/internal/config"
)

// variables is what envconfig fills. Its fields are copied by name to a [Config], [QueueConfig] or [KindConfig].
type variables struct {
	config.Settings
	AlertConfig
}

var (
	fieldOfSetting = config.Fields[variables]()
	settingNames   = slices.Sorted(maps.Keys(fieldOfSetting))
)

// ConfigFromEnv reads and validates the environment, the file that CANARYQ_CONFIG
// names, and those that hold secrets. A variable or a key that is no setting is an error.
func ConfigFromEnv() (Config, error) {
	if err := config.RefuseUnknown(os.Environ(), settingNames); err != nil {
		return Config{}, err
	}
	c := DefaultConfig()
	var read variables
	given, err := config.Read(&read, c.takeEntry)
	if err != nil {
		return Config{}, err
	}
	c.Alerts = read.AlertConfig
	copyFields(&c, read, given...)
	return c, c.Validate()
}

// copyFields copies the named fields, as far as to has them. A pointer stands for what it points to.
func copyFields[To, From any](to *To, from From, names ...string) {
	for _, name := range names {
		target := reflect.ValueOf(to).Elem().FieldByName(name)
		if !target.IsValid() {
			continue
		}
		if target.Kind() == reflect.Pointer {
			target.Set(reflect.New(target.Type().Elem()))
			target = target.Elem()
		}
		target.Set(reflect.Indirect(reflect.ValueOf(from).FieldByName(name)).Convert(target.Type()))
	}
}

// fieldsSet names the fields that are not zero.
func fieldsSet[T any](settings T) (names []string) {
	for field, value := range reflect.ValueOf(settings).Fields() {
		if !value.IsZero() {
			names = append(names, field.Name)
		}
	}
	return names
}

func hasField[T any](name string) bool {
	_, found := reflect.TypeFor[T]().FieldByName(name)
	return found
}
