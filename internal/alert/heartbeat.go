package alert

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// HeartbeatURL returns a queue's dead-man URL, or "". Its name needs no escaping there.
func (s *Set) HeartbeatURL(queue string) string {
	return strings.ReplaceAll(s.heartbeatURL, "{queue}", queue)
}

// Heartbeat pings a queue's dead-man URL once, if there is one.
func (s *Set) Heartbeat(ctx context.Context, name string) error {
	if s.heartbeatURL == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	reply, err := request(ctx, http.MethodGet, s.HeartbeatURL(name), http.Header{}, nil)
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
