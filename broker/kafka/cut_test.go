//go:build kafka

package kafka_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/servers"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestLogThatLosesItsEndInAPowerCutIsReadFromTheCut(t *testing.T) {
	if testing.Short() {
		t.Skip("restarts a broker")
	}
	cluster, server := testenv.ApacheKafka(t, servers.KafkaConfig{})
	r, node := newReader(t, cluster, 1), server.Node(0)
	stop := r.start()
	r.send(1, 2, 3)
	segment := filepath.Join(node.DataDir(), r.topic+"-0", "00000000000000000000.log")
	flushed, err := os.Stat(segment)
	require.NoError(t, err)
	r.send(4, 5)
	r.applied(1, 2, 3, 4, 5)
	require.NoError(t, stop())
	testenv.Exec(t, r.db, `DELETE FROM tailrace.inbox`)

	node.Kill()
	require.NoError(t, os.Truncate(segment, flushed.Size()))
	require.NoError(t, node.Start(t.Context()))
	r.send(6, 7, 8) // past the position again

	r.start()
	r.applied(1, 2, 3, 4, 5, 6, 7, 8)
	r.gap("truncated", 3, 5)
}
