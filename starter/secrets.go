package starter

import (
	"context"
	"os"
	"regexp"
	"strings"
	"sync/atomic"

	"go.temporal.io/sdk/client"

	"github.com/canaryq/canaryq/internal/secret"
)

const apiKey = "TEMPORAL_API_KEY"

// secretFile matches the variables that name a file which holds one of Temporal's secret settings.
var secretFile = regexp.MustCompile(`^(TEMPORAL_(API_KEY|CODEC_AUTH|TLS_\w+_DATA|GRPC_META_\w+))_FILE$`)

// environment is the variables as the SDK should see them.
type environment map[string]string

// readEnvironment drops the spaces around values, and the empty ones that templates
// leave behind: the SDK would take an empty TEMPORAL_TLS_ setting for a wish for TLS.
// It replaces each secret's _FILE with what is in the file.
func readEnvironment() (environment, error) {
	env := environment{}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if match := secretFile.FindStringSubmatch(name); match != nil {
			name = match[1]
			var err error
			if value, err = secret.Variable(name); err != nil {
				return nil, err
			}
		}
		value = strings.TrimSpace(value)
		if value != "" {
			env[name] = value
		}
	}
	return env, nil
}

func (e environment) LookupEnv(name string) (string, bool) { return e[name], e[name] != "" }

func (e environment) Environ() (environ []string) {
	for name, value := range e {
		environ = append(environ, name+"="+value)
	}
	return environ
}

// rotatingKey reads the API key's file for each call, so that a new key needs no
// restart. While the file is being replaced, the last key serves.
func rotatingKey(first string) client.Credentials {
	var last atomic.Pointer[string]
	last.Store(&first)
	return client.NewAPIKeyDynamicCredentials(func(context.Context) (string, error) {
		if key, err := secret.Variable(apiKey); err == nil && key != "" {
			last.Store(&key)
		}
		return *last.Load(), nil
	})
}
