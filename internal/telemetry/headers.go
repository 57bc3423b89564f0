package telemetry

import (
	"context"
	"errors"
	"net/url"
	"os"
	"strings"

	"github.com/canaryq/canaryq/internal/config"
)

// newOTLP makes an exporter, with any headers that come from a file.
func newOTLP[E, O any](
	ctx context.Context, s signal, open func(context.Context, ...O) (E, error), withHeaders func(map[string]string) O,
) (zero E, err error) {
	headers, err := fileHeaders(s)
	switch {
	case err != nil:
		return zero, err
	case headers == nil:
		return open(ctx)
	default:
		return open(ctx, withHeaders(headers))
	}
}

// fileHeaders reads the _FILE of the setting in which vendors' keys go. The exporters read the plain variables themselves.
func fileHeaders(s signal) (map[string]string, error) {
	for _, variable := range []string{"OTEL_EXPORTER_OTLP_" + string(s) + "_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS"} {
		list, err := config.Variable(variable)
		if err != nil || strings.TrimSpace(os.Getenv(variable)) != "" {
			return nil, err
		}
		if list == "" {
			continue
		}
		headers := map[string]string{}
		for _, pair := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == '\n' || r == '\r' }) {
			name, value, found := strings.Cut(pair, "=")
			value, err = url.PathUnescape(strings.TrimSpace(value))
			if err != nil || !found {
				return nil, errors.New("the file that " + variable +
					"_FILE names must hold NAME=VALUE pairs, with each value percent-encoded")
			}
			headers[strings.TrimSpace(name)] = value
		}
		return headers, nil
	}
	return nil, nil
}
