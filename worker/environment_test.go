package worker_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/worker"
)

func TestAnUnknownSettingIsRefusedWithItsNearMiss(t *testing.T) {
	for typed, want := range map[string]string{
		"CANARYQ_ALERT_SLAK_URL": "did you mean CANARYQ_ALERT_SLACK_URL?",
		"CANARYQ_SLACK_URL":      "did you mean CANARYQ_ALERT_SLACK_URL?",
		"CANARYQ_QUEUES":         "did you mean CANARYQ_QUEUE?",
		"canaryq_lease":          "did you mean CANARYQ_LEASE?",
		"CANARYQ_PORT":           "docs/settings.md lists them",
	} {
		t.Run(typed, func(t *testing.T) {
			t.Setenv(typed, "private")
			_, err := worker.ConfigFromEnv()
			assert.EqualError(t, err, typed+" is not a setting: "+want)
		})
	}
}

func TestKubernetesVariablesAreNoMistake(t *testing.T) {
	t.Setenv("CANARYQ_POSTGRES_BIN", "/opt/postgres/bin")
	for _, service := range []string{"CANARYQ", "CANARYQ_METRICS", "CANARYQ_ALERT_DB"} {
		for name, value := range map[string]string{
			"SERVICE_HOST": "10.0.0.1", "SERVICE_PORT": "9464", "SERVICE_PORT_HTTP_METRICS": "9464", "PORT": "tcp://10.0.0.1:9464",
			"PORT_9464_TCP": "tcp://10.0.0.1:9464", "PORT_9464_TCP_PROTO": "tcp", "PORT_9464_TCP_PORT": "9464",
			"PORT_53_UDP_ADDR": "10.0.0.1",
		} {
			t.Setenv(service+"_"+name, value)
		}
	}
	_, err := worker.ConfigFromEnv()
	assert.NoError(t, err)
}
