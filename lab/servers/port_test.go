package servers_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/servers"
)

func TestFreePortNeverRepeats(t *testing.T) {
	t.Parallel()
	// Enough that ports picked at random with no claim would almost surely collide.
	seen := make(map[int]bool)
	for range 500 {
		port, err := servers.FreePort()
		require.NoError(t, err)
		require.False(t, seen[port], "port %d was given out twice", port)
		seen[port] = true
	}
}
