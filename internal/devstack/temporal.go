package devstack

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
)

// TemporalOptions says where and how to run the Temporal dev server.
type TemporalOptions struct {
	// Dir holds the log and the database file. It is made if missing.
	Dir string
	// Persist keeps workflows in a database file rather than in memory.
	Persist bool
	// UI serves the web UI.
	UI bool
	// Port and UIPort are used if free. Otherwise, or if zero, free ones are.
	Port, UIPort int
	// DynamicConfig maps the server's dynamic settings to JSON values.
	DynamicConfig map[string]string
}

// Temporal is a local Temporal dev server with the namespace "default". Start
// and Stop must not be called at the same time.
type Temporal struct {
	options TemporalOptions
	cli     string
	process *Process
}

// StartTemporal starts the server. The context bounds the start only: call Stop to end the server.
func StartTemporal(ctx context.Context, options TemporalOptions) (s *Temporal, err error) {
	s = &Temporal{options: options}
	if s.cli, err = Find("temporal"); err != nil {
		return nil, err
	}
	if s.options.Port, err = FreePort(options.Port); err != nil {
		return nil, err
	}
	if s.options.UIPort, err = FreePort(options.UIPort); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(options.Dir, 0o700); err != nil {
		return nil, err
	}
	if err := s.Start(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// Address is the host and port for clients.
func (s *Temporal) Address() string { return address(s.options.Port) }

// ClientOptions connect to the server's namespace.
func (s *Temporal) ClientOptions() client.Options {
	return client.Options{HostPort: s.Address(), Namespace: client.DefaultNamespace}
}

// UIURL is the web UI's address, if it was asked for.
func (s *Temporal) UIURL() string { return "http://" + address(s.options.UIPort) }

// CLI is the path of the temporal program.
func (s *Temporal) CLI() string { return s.cli }

// Start starts a stopped server again, on the same ports.
func (s *Temporal) Start(ctx context.Context) error {
	cmd := exec.Command(s.cli, s.arguments()...)
	// The user's TEMPORAL_* settings are about other servers.
	cmd.Env = environWithout("TEMPORAL_", "OTEL_")
	logPath := filepath.Join(s.options.Dir, "temporal.log")
	process, err := server{cmd: cmd, logPath: logPath, abort: syscall.SIGKILL, ready: s.ping}.start(ctx)
	if err != nil {
		return fmt.Errorf("start Temporal: %w", err)
	}
	s.process = process
	return nil
}

// Stop ends the server. It may be repeated. It kills, because a graceful stop
// waits for long polls, and all that was acknowledged is in SQLite already.
func (s *Temporal) Stop() error { return s.process.Stop(syscall.SIGKILL) }

// Wipe deletes the workflows of a stopped server.
func (s *Temporal) Wipe() error {
	files, err := filepath.Glob(filepath.Join(s.options.Dir, "temporal.db*"))
	for _, file := range files {
		err = errors.Join(err, os.Remove(file))
	}
	return err
}

// Exited is closed when the server that was last started ends.
func (s *Temporal) Exited() <-chan struct{} { return s.process.Exited() }

func (s *Temporal) arguments() []string {
	args := []string{
		"server", "start-dev", "--ip", loopback, "--port", strconv.Itoa(s.options.Port), "--log-level", "error",
		"--dynamic-config-value", "frontend.enableServerVersionCheck=false",
	}
	if s.options.UI {
		args = append(args, "--ui-port", strconv.Itoa(s.options.UIPort))
	} else {
		args = append(args, "--headless")
	}
	if s.options.Persist {
		args = append(args, "--db-filename", filepath.Join(s.options.Dir, "temporal.db"))
	}
	for name, value := range s.options.DynamicConfig {
		args = append(args, "--dynamic-config-value", name+"="+value)
	}
	return args
}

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
