package e2e

import (
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
)

// signedIn follows a link as a browser would, and returns the page.
func signedIn(t *testing.T, link string) string {
	t.Helper()
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	response, err := (&http.Client{Jar: jar}).Get(link)
	require.NoError(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return string(page)
}

func TestTheAPIExamplesEnqueueHandleAndWait(t *testing.T) {
	s := newSite(t)
	refused := testenv.Run(t, s.env, "serve")
	assert.Equal(t, 1, refused.Code)
	assert.Contains(t, refused.Stderr, "serve needs a token")

	address := testenv.FreeAddress(t)
	s.env = s.with("CANARYQ_API_ADDRESS", address, "CANARYQ_API_URL", "http://"+address, "CANARYQ_PRODUCER_TOKEN", "a-producer-"+testenv.Secret,
		"CANARYQ_HANDLER_SECRET", "whsec_c2l4dGVlbiBieXRlcyBhbmQgc29tZSBtb3Jl")
	server := testenv.Start(t, s.env, "serve")
	s.awaitOutput(server, "serving the API")

	for queue, example := range map[string]struct{ program, handler, client string }{
		s.queue + "_py": {"python3", "python/handler.py", "python/client.py"},
		s.queue + "_ts": {"node24", "typescript/handler.ts", "typescript/client.ts"},
	} {
		program, handler := testenv.Program(t, example.program), testenv.FreeAddress(t)
		_, port, err := net.SplitHostPort(handler)
		require.NoError(t, err)
		s.awaitOutput(testenv.StartProgram(t, s.env, program, examples+example.handler, port), "listening")
		s.startWorker("CANARYQ_QUEUE", queue, "CANARYQ_HANDLER_URL", "http://"+handler)
		result := testenv.RunProgram(t, s.with("CANARYQ_QUEUE", queue), program, examples+example.client, "Größe <b>")
		require.Zero(t, result.Code, result.Stderr)
		assert.Contains(t, result.Stdout, "is done: hello, Größe <b>")

		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+handler, nil)
		require.NoError(t, err)
		unsigned, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		require.NoError(t, unsigned.Body.Close())
		assert.Equal(t, http.StatusUnauthorized, unsigned.StatusCode)
	}

	s.cli("schedule", "add", "yearly", "report", "--cron", "@yearly")
	assert.Contains(t, s.cli("schedule", "run", "yearly"), "Enqueued a job")
	assert.Equal(t, 1, s.jobs("kind = 'report'"))

	server.Signal(syscall.SIGTERM)
	assert.Zero(t, server.Wait(t))
}
