package testenv

import (
	"context"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/servers"
)

// RabbitMQMaxMessage is the size limit of the node that [RabbitMQ] returns. It is
// below the outbox's, so that a test can publish an event that the broker refuses.
const RabbitMQMaxMessage = 500_000

var sharedRabbitMQ = sync.OnceValues(func() (*servers.RabbitMQ, error) {
	node, err := servers.StartRabbitMQ(context.Background(), servers.RabbitMQConfig{
		Settings: map[string]string{"max_message_size": strconv.Itoa(RabbitMQMaxMessage)},
	})
	if err == nil {
		StopAfterTests(node.Stop)
	}
	return node, err
})

// RabbitMQ returns the node that the test binary's tests share. Its callers
// belong behind the build tag "rabbitmq". One that kills or blocks the node must
// not be parallel, and must leave it working.
func RabbitMQ(t testing.TB) *servers.RabbitMQ {
	t.Helper()
	requireMain(t)
	node, err := sharedRabbitMQ()
	require.NoError(t, err, "start the shared RabbitMQ")
	return node
}

// ProxyRabbitMQ puts a proxy in front of the shared node, and returns it with the
// URL that leads through it.
func ProxyRabbitMQ(t testing.TB) (proxy *servers.Proxy, proxiedURL string) {
	t.Helper()
	return ProxyDatabase(t, RabbitMQ(t).URL())
}
