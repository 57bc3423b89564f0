package e2e

import (
	"strings"
	"testing"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
)

// A link is a way to a server that a test can cut.
type link struct {
	*toxiproxy.Proxy
	t *testing.T
}

func newLink(t *testing.T, server string) link {
	t.Helper()
	proxy := toxiproxy.NewProxy(toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop()), "link", testenv.FreeAddress(t), server)
	require.NoError(t, proxy.Start())
	t.Cleanup(proxy.Stop)
	return link{proxy, t}
}

func (l link) cut() { l.Stop() }

func (l link) mend() { require.NoError(l.t, l.Start()) }

// blackHole swallows what goes "upstream" or "downstream". Mending it closes the connections.
func (l link) blackHole(stream string) (mend func()) {
	_, err := l.Toxics.AddToxicJson(strings.NewReader(`{"name": "hole", "type": "timeout", "stream": "` + stream + `"}`))
	require.NoError(l.t, err)
	return func() { require.NoError(l.t, l.Toxics.RemoveToxic(l.t.Context(), "hole")) }
}

// throughLink makes the site's workers and commands reach Temporal by a link.
func (s *site) throughLink() link {
	l := newLink(s.t, s.temporal.Address)
	s.env["TEMPORAL_ADDRESS"] = l.Listen
	return l
}
