package server

import (
	"cmp"
	"net/url"

	"github.com/canaryq/canaryq/internal/config"
	"github.com/canaryq/canaryq/internal/server/access"
)

// DefaultAddress is where the server listens unless told otherwise.
const DefaultAddress = "127.0.0.1:9470"

// Config holds the settings that only the server has.
type Config struct {
	Address string
	// URL is how others reach the server, and TemporalUI how a browser reaches Temporal's web UI. Each may be nil.
	URL, TemporalUI *url.URL
	Tokens          map[access.Role]string
}

// ConfigFromEnv reads the environment. [New] checks the tokens.
func ConfigFromEnv() (Config, error) {
	var env config.Settings
	_, err := env.Read(nil)
	if err != nil {
		return Config{}, err
	}
	c := Config{Address: cmp.Or(env.APIAddress, DefaultAddress), Tokens: map[access.Role]string{
		access.Admin: env.AdminToken, access.Producer: env.ProducerToken, access.Viewer: env.ViewerToken,
	}}
	if c.URL, err = config.BaseURL("CANARYQ_API_URL", env.APIURL); err != nil {
		return c, err
	}
	c.TemporalUI, err = config.BaseURL("CANARYQ_TEMPORAL_UI_URL", env.TemporalUIURL)
	return c, err
}
