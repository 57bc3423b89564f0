package devstack

import (
	"context"
	"log/slog"
	"os/exec"
	"strconv"
	"syscall"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
)

// Temporal is a local Temporal dev server with the namespace "default". The SDK's
// StartDevServer would hand it the user's settings, and let it outlive this program.
type Temporal struct{ Server }

// StartTemporal starts the server. The context bounds the start only: call Stop to end the server.
func StartTemporal(ctx context.Context, server Server) (*Temporal, error) {
	s := &Temporal{server}
	if err := s.prepare(); err != nil {
		return nil, err
	}
	return s, s.Start(ctx)
}

// ClientOptions connect to the server's namespace.
func (s *Temporal) ClientOptions() client.Options {
	return client.Options{HostPort: s.Address(), Namespace: client.DefaultNamespace}
}

// Start starts a stopped server again, on the same port.
func (s *Temporal) Start(ctx context.Context) error {
	cli, err := Find("temporal")
	if err != nil {
		return err
	}
	cmd := exec.Command(cli, "server", "start-dev", "--ip", loopback, "--port", strconv.Itoa(s.Port), "--log-level", "error",
		"--dynamic-config-value", "frontend.enableServerVersionCheck=false")
	// The user's TEMPORAL_* settings are about other servers.
	cmd.Env = environWithout("TEMPORAL_", "OTEL_")
	cmd.Dir = s.Dir
	return s.start(ctx, cmd, syscall.SIGKILL, s.ping)
}

// Stop kills the server, because a graceful stop waits for long polls, and all that was acknowledged is in SQLite already.
func (s *Temporal) Stop() error { return s.Child.Stop(syscall.SIGKILL) }

// ping lists workflows, which works only once the namespace is usable.
func (s *Temporal) ping(ctx context.Context) error {
	c, err := client.DialContext(ctx, client.Options{HostPort: s.Address(), Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer c.Close()
	_, err = c.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{PageSize: 1})
	return err
}
