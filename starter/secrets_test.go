package starter_test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/canaryq/canaryq/starter"
)

// keyEcho answers with the authorization that it was sent.
type keyEcho struct {
	workflowservice.UnimplementedWorkflowServiceServer
}

func (keyEcho) GetSystemInfo(ctx context.Context, _ *workflowservice.GetSystemInfoRequest) (*workflowservice.GetSystemInfoResponse, error) {
	return &workflowservice.GetSystemInfoResponse{ServerVersion: append(metadata.ValueFromIncomingContext(ctx, "authorization"), "")[0]}, nil
}

func TestTheAPIKeyComesFromItsFileAndFollowsIt(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := grpc.NewServer()
	workflowservice.RegisterWorkflowServiceServer(server, keyEcho{})
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	path := filepath.Join(t.TempDir(), "key")
	t.Setenv("TEMPORAL_ADDRESS", listener.Addr().String())
	t.Setenv("TEMPORAL_TLS", "false")
	t.Setenv("TEMPORAL_API_KEY_FILE", path)
	_, err = starter.OptionsFromEnv()
	require.ErrorContains(t, err, "cannot read the file that TEMPORAL_API_KEY_FILE names")

	require.NoError(t, os.WriteFile(path, []byte("first\r\n"), 0o600))
	options, err := starter.OptionsFromEnv()
	require.NoError(t, err)
	temporal, err := client.DialContext(t.Context(), options)
	require.NoError(t, err)
	defer temporal.Close()
	for _, step := range [][2]string{{"", "Bearer first"}, {"second\n", "Bearer second"}} {
		require.NoError(t, os.WriteFile(path, []byte(step[0]), 0o600))
		info, err := temporal.WorkflowService().GetSystemInfo(t.Context(), &workflowservice.GetSystemInfoRequest{})
		require.NoError(t, err)
		assert.Equal(t, step[1], info.GetServerVersion())
	}
}
