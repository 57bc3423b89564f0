package starter_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"

	"github.com/canaryq/canaryq/starter"
)

func TestNoErrorQuotesTheCodecEndpoint(t *testing.T) {
	echo := func(code int) *httptest.Server {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.Error(w, r.URL.Path[1:], code) }))
		t.Cleanup(server.Close)
		return server
	}
	refusing := echo(http.StatusNotFound)
	babbling := echo(http.StatusOK)
	closed := echo(http.StatusOK)
	closed.Close()
	for endpoint, want := range map[string]string{
		refusing.URL + "/hunter2":      "answered 404 Not Found",
		babbling.URL + "/hunter2":      "cannot be read",
		closed.URL + "/hunter2":        "cannot be reached",
		"http://127.0.0.1:hunter2/key": "check the URL",
	} {
		t.Setenv("TEMPORAL_CODEC_ENDPOINT", endpoint)
		options, err := starter.OptionsFromEnv()
		require.NoError(t, err)
		_, encoding := options.DataConverter.ToPayloads("text")
		for _, err := range []error{encoding, options.DataConverter.FromPayload(&common.Payload{}, new(string))} {
			require.ErrorContains(t, err, want)
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}
