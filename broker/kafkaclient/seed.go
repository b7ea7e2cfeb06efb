package kafkaclient

import (
	"encoding/binary"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/IBM/sarama"
)

const keyJoinGroup = 11

// Sockets are the open connections of a consumer group's client.
type Sockets struct {
	dial func(network, address string) (net.Conn, error)

	mu   sync.Mutex
	open []*groupSocket // the oldest first
}

// TrackSockets makes the clients of cfg dial through the result.
func TrackSockets(cfg *sarama.Config) *Sockets {
	s := &Sockets{dial: cfg.Net.Proxy.Dialer.Dial}
	cfg.Net.Proxy.Dialer = s
	return s
}

// Dial is for sarama.
func (s *Sockets) Dial(network, address string) (net.Conn, error) {
	conn, err := s.dial(network, address)
	if err != nil {
		return nil, err
	}
	socket := &groupSocket{Conn: conn, owner: s}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open = append(s.open, socket)
	return socket, nil
}

// CloseSeed closes the connection on which the client learnt of the cluster. sarama keeps
// that open, but needs it again only when all brokers have failed, and then dials anew.
//
// The others stay: sarama would forget their brokers, and could be left with none.
func (s *Sockets) CloseSeed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.open) > 0 && !s.open[0].joined.Load() {
		_ = s.open[0].Conn.Close() // it stays listed, so that a second call takes no other
	}
}

type groupSocket struct {
	net.Conn
	owner  *Sockets
	joined atomic.Bool // it leads to the group's coordinator
}

func (g *groupSocket) Write(request []byte) (int, error) {
	if len(request) >= 6 && binary.BigEndian.Uint16(request[4:]) == keyJoinGroup {
		g.joined.Store(true)
	}
	return g.Conn.Write(request)
}

func (g *groupSocket) Close() error {
	g.owner.mu.Lock()
	g.owner.open = slices.DeleteFunc(g.owner.open, func(other *groupSocket) bool { return other == g })
	g.owner.mu.Unlock()
	return g.Conn.Close()
}
