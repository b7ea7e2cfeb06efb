package servers

import (
	"net"
	"sync/atomic"
)

// RoundTrips returns how often clients have sent something and then got an answer.
func (p *Proxy) RoundTrips() int64 { return p.trips.Load() }

// Connections returns how many are open.
func (p *Proxy) Connections() int64 { return p.connections.Load() }

// countingConn is a client's connection.
type countingConn struct {
	net.Conn
	trips *atomic.Int64
	asked atomic.Bool
}

func (c *countingConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if n > 0 {
		c.asked.Store(true)
	}
	return n, err
}

func (c *countingConn) Write(b []byte) (int, error) {
	if c.asked.Swap(false) {
		c.trips.Add(1)
	}
	return c.Conn.Write(b)
}
