package servers

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	chunkBytes = 64 << 10
	// chunksInFlight is deep enough that a delay does not limit throughput.
	chunksInFlight = 1024
)

// Proxy is a loopback TCP proxy that can cut, silence and delay what passes
// through it. It is safe for concurrent use.
type Proxy struct {
	listener           *net.TCPListener
	workers            sync.WaitGroup
	trips, connections atomic.Int64

	mu       sync.Mutex
	target   string
	live     context.Context // ends the present connections
	cut      context.CancelFunc
	refusing bool
	silence  chan struct{} // nil while bytes flow; closed by Heal
	delay    time.Duration
}

// StartProxy starts a proxy to target, a host and port.
func StartProxy(target string) (*Proxy, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(loopback)})
	if err != nil {
		return nil, fmt.Errorf("start a proxy to %s: %w", target, err)
	}
	p := &Proxy{listener: listener, target: target}
	p.live, p.cut = context.WithCancel(context.Background())
	p.workers.Go(p.accept)
	return p, nil
}

// Addr returns the host and port that clients connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Target returns the host and port behind the proxy.
func (p *Proxy) Target() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.target
}

// Redirect leads new connections to target, as a change in DNS does. Live ones stay.
func (p *Proxy) Redirect(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}

// Cut closes the live connections and drops the bytes in flight. New
// connections are served as before.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
	p.live, p.cut = context.WithCancel(context.Background())
}

// Refuse cuts the live connections and resets each new one, until Heal.
func (p *Proxy) Refuse() {
	p.mu.Lock()
	p.refusing = true
	p.mu.Unlock()
	p.Cut()
}

// Silence holds every byte and every close, both ways, on live and new
// connections, as a network that drops packets does. Heal delivers what was held.
func (p *Proxy) Silence() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.silence == nil {
		p.silence = make(chan struct{})
	}
}

// Delay adds d of latency each way, until Heal.
func (p *Proxy) Delay(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delay = d
}

// Heal undoes Refuse, Silence and Delay.
func (p *Proxy) Heal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusing, p.delay = false, 0
	if p.silence != nil {
		close(p.silence)
		p.silence = nil
	}
}

// Close closes the proxy and its connections, and waits for its goroutines.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Refuse()
	p.workers.Wait()
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.AcceptTCP()
		if err != nil {
			return
		}
		p.mu.Lock()
		live, refusing := p.live, p.refusing
		p.mu.Unlock()
		if refusing {
			_ = client.SetLinger(0) // a reset, not an orderly close
			_ = client.Close()
			continue
		}
		p.workers.Go(func() { p.serve(live, client) })
	}
}

func (p *Proxy) serve(ctx context.Context, client net.Conn) {
	client = &countingConn{Conn: client, trips: &p.trips}
	p.connections.Add(1)
	defer p.connections.Add(-1)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = client.Close() })

	if !p.pass(ctx, time.Now()) {
		return
	}
	server, err := new(net.Dialer).DialContext(ctx, "tcp", p.Target())
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })

	p.workers.Go(func() {
		p.relay(ctx, server, client)
		// Only half, so that the server's last answer still reaches the client.
		if server, ok := server.(*net.TCPConn); ok {
			_ = server.CloseWrite()
		}
	})
	p.relay(ctx, client, server)
}

// chunk is what one read returned, and when to deliver it.
type chunk struct {
	data []byte
	due  time.Time
}

// relay copies src to dst until either ends. Reading runs ahead of writing, so
// that delays overlap instead of adding up.
func (p *Proxy) relay(ctx context.Context, dst, src net.Conn) {
	chunks := make(chan chunk, chunksInFlight)
	p.workers.Go(func() { p.read(ctx, src, chunks) })
	for c := range chunks {
		if !p.pass(ctx, c.due) {
			return
		}
		if _, err := dst.Write(c.data); err != nil {
			return
		}
	}
}

func (p *Proxy) read(ctx context.Context, src net.Conn, chunks chan<- chunk) {
	defer close(chunks)
	buf := make([]byte, chunkBytes)
	for {
		n, err := src.Read(buf)
		p.mu.Lock()
		due := time.Now().Add(p.delay)
		p.mu.Unlock()
		// The end of the stream is queued too, so that silence holds it back.
		select {
		case chunks <- chunk{data: bytes.Clone(buf[:n]), due: due}:
		case <-ctx.Done():
			return
		}
		if err != nil {
			return
		}
	}
}

// pass waits until due and until the proxy is not silent. It reports whether
// the connection is still live.
func (p *Proxy) pass(ctx context.Context, due time.Time) bool {
	if wait := time.Until(due); wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	p.mu.Lock()
	silence := p.silence
	p.mu.Unlock()
	if silence != nil {
		select {
		case <-silence:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
