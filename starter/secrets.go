package starter

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"sync/atomic"

	"go.temporal.io/sdk/client"
)

const apiKeyFile = "TEMPORAL_API_KEY_FILE"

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
		value = strings.TrimSpace(value)
		if value == "" {
			continue
		}
		if match := secretFile.FindStringSubmatch(name); match != nil {
			if strings.TrimSpace(os.Getenv(match[1])) != "" {
				return nil, fmt.Errorf("set %s or %s, not both", match[1], name)
			}
			var err error
			if value, err = readSecret(name); err != nil {
				return nil, err
			}
			name = match[1]
		}
		env[name] = value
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

// readSecret leaves the path out of its errors, as it may be the secret itself, put there
// by mistake. It mirrors config.ReadSecret, since this package links no internal one.
func readSecret(variable string) (string, error) {
	content, err := os.ReadFile(strings.TrimSpace(os.Getenv(variable)))
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return "", fmt.Errorf("cannot read the file that %s names: %w", variable, failure.Err)
	}
	secret := strings.TrimSpace(strings.TrimPrefix(string(content), "\uFEFF"))
	if secret == "" {
		return "", fmt.Errorf("the file that %s names is empty", variable)
	}
	return secret, nil
}

// rotatingKey reads the API key's file for each call, so that a new key needs no
// restart. While the file is being replaced, the last key serves.
func rotatingKey(first string) client.Credentials {
	var last atomic.Pointer[string]
	last.Store(&first)
	return client.NewAPIKeyDynamicCredentials(func(context.Context) (string, error) {
		if key, err := readSecret(apiKeyFile); err == nil {
			last.Store(&key)
		}
		return *last.Load(), nil
	})
}
