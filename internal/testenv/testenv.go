// Package testenv gives tests real servers and the real canaryq binary. A
// server that is missing fails the test.
package testenv

import (
	"crypto/rand"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/devstack"
)

const patience = 60 * time.Second

// shared is what the tests of one package have in common.
var shared struct {
	dir   string
	mu    sync.Mutex
	stops []func() error
}

// Main runs a package's tests, then stops the shared servers that they
// started. Call it from TestMain.
func Main(m *testing.M) {
	var err error
	if shared.dir, err = os.MkdirTemp("", "canaryq-test-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	for _, stop := range append(shared.stops, func() error { return os.RemoveAll(shared.dir) }) {
		if err := stop(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

func atExit(stop func() error) {
	shared.mu.Lock()
	defer shared.mu.Unlock()
	shared.stops = append(shared.stops, stop)
}

// use returns something shared, which get makes on first use.
func use[T any](t testing.TB, get func() (T, error)) T {
	t.Helper()
	require.NotEmpty(t, shared.dir, "call testenv.Main from TestMain")
	value, err := get()
	require.NoError(t, err)
	return value
}

var notAlphanumeric = regexp.MustCompile(`[^a-z0-9]+`)

// Name returns a unique queue name that recalls the test's.
func Name(t testing.TB) string { return unique(strings.TrimPrefix(t.Name(), "Test")) }

// unique returns a name that needs no quoting in SQL.
func unique(base string) string {
	base = strings.TrimLeft(notAlphanumeric.ReplaceAllString(strings.ToLower(base), "_"), "_0123456789")
	if base == "" {
		base = "test"
	}
	return base[:min(len(base), 24)] + "_" + strings.ToLower(rand.Text()[:8])
}

// FreeAddress returns a loopback host and port on which nothing listens.
func FreeAddress(t testing.TB) string {
	t.Helper()
	port, err := devstack.FreePort(0)
	require.NoError(t, err)
	return devstack.Address(port)
}

// Eventually waits up to a minute for cond. It polls in the calling goroutine,
// so cond may use require.
func Eventually(t testing.TB, what string, cond func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 5 * time.Millisecond; !cond(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for: %s", patience, what)
		}
		time.Sleep(pause)
	}
}
