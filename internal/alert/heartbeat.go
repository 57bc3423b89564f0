package alert

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

const queuePlaceholder = "{queue}"

// HeartbeatNamesQueue reports whether each queue has a dead-man URL of its own.
func (s *Set) HeartbeatNamesQueue() bool { return strings.Contains(s.heartbeatURL, queuePlaceholder) }

// A queue's name needs no escaping in a URL.
func (s *Set) heartbeatURLOf(name string) string {
	return strings.ReplaceAll(s.heartbeatURL, queuePlaceholder, name)
}

// Heartbeat pings a queue's dead-man URL once, if there is one.
func (s *Set) Heartbeat(ctx context.Context, name string) error {
	if s.heartbeatURL == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	reply, err := request(ctx, http.MethodGet, s.heartbeatURLOf(name), http.Header{}, nil)
	if err != nil {
		return fmt.Errorf("ping CANARYQ_HEARTBEAT_URL: %w", err)
	}
	// Healthchecks answers 200 to a ping that it ignores.
	switch strings.TrimSpace(reply) {
	case "OK (not found)":
		return errors.New("ping CANARYQ_HEARTBEAT_URL: the service knows no such check; copy its URL again")
	case "OK (rate limited)":
		return errors.New("ping CANARYQ_HEARTBEAT_URL: the service ignored it as too frequent; " +
			"give each queue its own check, with {queue} in the URL")
	}
	return nil
}
