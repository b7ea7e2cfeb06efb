package servers

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

const (
	loopback = "127.0.0.1"

	// The range lies below the ephemeral ports of Linux and macOS. Inside them,
	// an outgoing connection could take a server's port while the server is down.
	firstPort = 16000
	lastPort  = 32000
)

// claims keeps the sockets that reserve ports from being garbage collected.
var claims struct {
	sync.Mutex
	sockets []net.PacketConn
}

// FreePort returns a loopback TCP port that nothing listens on and that no other
// call, in this process or another, returns until this process ends.
func FreePort() (int, error) {
	var err error
	for range 200 {
		port := firstPort + rand.IntN(lastPort-firstPort)
		if err = claim(port); err == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("find a free port from %d to %d: %w", firstPort, lastPort, err)
}

// claim reserves a TCP port by binding the UDP port of the same number: a lock
// that holds across processes, leaves the TCP port free for the server, and
// goes away with its owner.
func claim(port int) error {
	socket, err := net.ListenPacket("udp", hostPort(port))
	if err != nil {
		return err
	}
	probe, err := net.Listen("tcp", hostPort(port))
	if err != nil {
		_ = socket.Close()
		return err
	}
	claims.Lock()
	defer claims.Unlock()
	claims.sockets = append(claims.sockets, socket)
	return probe.Close()
}

func hostPort(port int) string {
	return net.JoinHostPort(loopback, strconv.Itoa(port))
}

// probeTCP returns nil if something listens at addr.
func probeTCP(ctx context.Context, addr string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	return conn.Close()
}
