package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/converter"
)

const dialTimeout = 4 * time.Second

// Dial connects to Temporal by its TEMPORAL_ settings. Close the client when done.
func Dial(ctx context.Context) (client.Client, error) {
	options, err := OptionsFromEnv()
	if err != nil {
		return nil, err
	}
	options.RPCTimeout = callLimit
	options.Logger = slog.New(slog.DiscardHandler)
	return DialOptions(ctx, options)
}

// OptionsFromEnv reads Temporal's own TEMPORAL_ settings. A secret one may be in a
// file, as with TEMPORAL_API_KEY_FILE.
func OptionsFromEnv() (client.Options, error) {
	env, err := readEnvironment()
	if err != nil {
		return client.Options{}, err
	}
	options, err := envconfig.LoadClientOptions(envconfig.LoadClientOptionsRequest{IncludeRemoteCodec: true, EnvLookup: env})
	if err != nil {
		return options, fmt.Errorf("check the TEMPORAL_ settings: %w", err)
	}
	if strings.TrimSpace(os.Getenv(apiKey+"_FILE")) != "" {
		options.Credentials = rotatingKey(env[apiKey])
	}
	if remote, ok := options.DataConverter.(converter.PayloadCodecProvider); ok {
		options.DataConverter = converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), discreetCodec{remote.Codec()})
	}
	// The address is quoted in errors and alerts, so one that could hold a password goes no further.
	address := strings.ToLower(options.HostPort)
	if strings.ContainsAny(address, `@"'`) || strings.HasPrefix(address, "http://") || strings.HasPrefix(address, "https://") {
		return client.Options{}, errors.New("TEMPORAL_ADDRESS must be HOST:PORT, with no quotes, http:// or login; " +
			"TEMPORAL_TLS and TEMPORAL_API_KEY set the rest")
	}
	options.HostPort = cmp.Or(options.HostPort, client.DefaultHostPort)
	options.Namespace = cmp.Or(options.Namespace, client.DefaultNamespace)
	return options, nil
}

// DialOptions connects, and says which setting to look at if it cannot.
func DialOptions(ctx context.Context, options client.Options) (client.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	temporal, err := client.DialContext(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("cannot reach Temporal at %s; start it or set TEMPORAL_ADDRESS: %w", options.HostPort, err)
	}
	_, err = temporal.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: options.Namespace})
	if errors.As(err, new(*serviceerror.NamespaceNotFound)) {
		temporal.Close()
		return nil, fmt.Errorf("there is no namespace %q in Temporal: create it or set TEMPORAL_NAMESPACE", options.Namespace)
	}
	return temporal, nil
}
