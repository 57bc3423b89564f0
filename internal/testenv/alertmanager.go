package testenv

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Its one receiver has no integration, so it notifies nobody.
const alertmanagerConfig = `
route: {receiver: nobody}
receivers: [{name: nobody}]
`

// Alertmanager starts a Prometheus Alertmanager of the test's own and returns its base URL.
func Alertmanager(t testing.TB) string {
	t.Helper()
	dir, address := t.TempDir(), FreeAddress(t)
	config := filepath.Join(dir, "alertmanager.yml")
	require.NoError(t, os.WriteFile(config, []byte(alertmanagerConfig), 0o600))
	StartProgram(t, nil, Program(t, "prometheus-alertmanager", "alertmanager"),
		"--config.file="+config, "--storage.path="+dir, "--web.listen-address="+address, "--cluster.listen-address=")

	base := "http://" + address
	Eventually(t, "Alertmanager to be ready", func() bool {
		resp, err := http.Get(base + "/-/ready")
		if err != nil {
			return false
		}
		defer resp.Body.Close()
		return resp.StatusCode == http.StatusOK
	})
	return base
}
