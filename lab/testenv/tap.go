package testenv

import (
	"encoding/binary"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tailrace-go/tailrace/lab/servers"
)

// Fate is what a [Tap] does with a request.
type Fate int

// The fates of a request.
const (
	Deliver    Fate = iota
	LoseAnswer      // the broker acts on it, and the connection then closes
	HangUp          // the connection closes before the broker sees it
)

// Tap sits between the clients and a broker, and decides the fate of each request.
type Tap struct {
	decide atomic.Pointer[func(key kmsg.Key, size int) Fate]
}

// Decide has fn called for each request from now on, from several goroutines.
func (tap *Tap) Decide(fn func(key kmsg.Key, size int) Fate) { tap.decide.Store(&fn) }

// TappedKafka returns one private broker, of the kind that [Kafka] would return, which
// clients reach only through the tap. The Broker's own methods go around it.
func TappedKafka(t testing.TB) (*Broker, *Tap) {
	t.Helper()
	var broker *Broker
	if os.Getenv("TAILRACE_TEST_KAFKA") == "" {
		broker, _ = ProxiedKafka(t)
	} else {
		broker, _ = ApacheKafka(t, servers.KafkaConfig{Proxied: true})
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	tap, proxy := &Tap{}, broker.proxies[0]
	tap.Decide(func(kmsg.Key, int) Fate { return Deliver })
	broker.behindTap = proxy.Target()
	proxy.Redirect(listener.Addr().String())
	proxy.Cut()

	var serving sync.WaitGroup
	serving.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			serving.Go(func() { tap.serve(client, broker.behindTap) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		proxy.Refuse()
		serving.Wait()
	})
	return broker, tap
}

// serve relies on a broker answering the requests of one connection in turn.
func (tap *Tap) serve(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	for {
		request, err := readFrame(client)
		if err != nil {
			return
		}
		fate := (*tap.decide.Load())(kmsg.Key(binary.BigEndian.Uint16(request[4:])), len(request))
		if fate == HangUp {
			return
		}
		if _, err := server.Write(request); err != nil {
			return
		}
		answer, err := readFrame(server)
		if err != nil || fate == LoseAnswer {
			return
		}
		if _, err := client.Write(answer); err != nil {
			return
		}
	}
}

// readFrame returns one message with the length that leads it.
func readFrame(from io.Reader) ([]byte, error) {
	frame := make([]byte, 4)
	if _, err := io.ReadFull(from, frame); err != nil {
		return nil, err
	}
	frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame))...)
	_, err := io.ReadFull(from, frame[4:])
	return frame, err
}
