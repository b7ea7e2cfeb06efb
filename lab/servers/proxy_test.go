package servers_test

import (
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/servers"
)

// quiet is how long a test listens to conclude that nothing is coming.
const quiet = 100 * time.Millisecond

// echoProxy returns a proxy to a server that sends back what it gets.
func echoProxy(t *testing.T) *servers.Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	proxy, err := servers.StartProxy(listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	return proxy
}

func dial(t *testing.T, proxy *servers.Proxy) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", proxy.Addr())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func receive(conn net.Conn, size int, within time.Duration) error {
	if err := conn.SetReadDeadline(time.Now().Add(within)); err != nil {
		return err
	}
	_, err := io.ReadFull(conn, make([]byte, size))
	return err
}

func echo(conn net.Conn, size int, within time.Duration) error {
	if _, err := conn.Write(make([]byte, size)); err != nil {
		return err
	}
	return receive(conn, size, within)
}

func TestCutEndsOnlyLiveConnections(t *testing.T) {
	t.Parallel()
	proxy := echoProxy(t)
	conn := dial(t, proxy)
	require.NoError(t, echo(conn, 1, time.Minute))

	proxy.Cut()
	require.ErrorIs(t, receive(conn, 1, time.Minute), io.EOF)
	require.NoError(t, echo(dial(t, proxy), 1, time.Minute))
}

func TestSilenceHoldsBytesUntilHeal(t *testing.T) {
	t.Parallel()
	proxy := echoProxy(t)
	old := dial(t, proxy)
	require.NoError(t, echo(old, 1, time.Minute))

	proxy.Silence()
	fresh := dial(t, proxy)
	require.ErrorIs(t, echo(old, 1, quiet), os.ErrDeadlineExceeded)
	require.ErrorIs(t, echo(fresh, 1, quiet), os.ErrDeadlineExceeded)

	proxy.Heal()
	require.NoError(t, receive(old, 1, time.Minute))
	require.NoError(t, receive(fresh, 1, time.Minute))
}

func TestDelayAddsLatencyWithoutLimitingThroughput(t *testing.T) {
	t.Parallel()
	const delay = time.Second
	proxy := echoProxy(t)
	proxy.Delay(delay)

	// Delaying one read after another would take over two minutes.
	start := time.Now()
	require.NoError(t, echo(dial(t, proxy), 8<<20, time.Minute))
	require.GreaterOrEqual(t, time.Since(start), 2*delay)
}
