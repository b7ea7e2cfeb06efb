package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"
)

// Kafka answers the requests of one connection in turn. So each request takes a
// connection for itself, and a topic that waits for its replicas delays no other.

const (
	// A drain of many topics has a request in flight for each. With fewer kept,
	// most would dial anew.
	maxIdleConns = 128
	// Brokers close a connection after ten idle minutes, load balancers sooner.
	maxIdleTime = 3 * time.Minute
	// Beyond spareConns for each broker, they are kept only for extraIdleTime.
	spareConns    = 4
	extraIdleTime = 10 * time.Second
)

type conn struct {
	*sarama.Broker
	kill      context.CancelFunc
	idleSince time.Time
}

// close ends any wait: kill one for the socket, and Close one for a quota.
func (c *conn) close() {
	c.kill()
	_ = c.Close() // fails if it never connected
}

// request runs one exchange with the broker at address. A connection that has
// failed once is never used again.
func (b *Broker) request(ctx context.Context, address string, exchange func(*sarama.Broker) error) error {
	c, err := b.borrow(address)
	if err != nil {
		return err
	}
	unwatch := context.AfterFunc(ctx, c.close)
	err = exchange(c.Broker)
	switch interrupted := !unwatch(); {
	case err == nil && interrupted: // the answer came in time, and counts
		return nil
	case err == nil:
		b.giveBack(c)
		return nil
	case interrupted:
		err = context.Cause(ctx)
	default:
		c.close()
		b.closeIdle(address) // what broke this one has most likely broken them too
	}
	return fmt.Errorf("broker %s: %w", address, err)
}

func (b *Broker) borrow(address string) (*conn, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil, errors.New("the Kafka client is closed")
	}
	idle := b.idle[address] // the longest idle first
	for len(idle) > 0 && time.Since(idle[0].idleSince) >= maxIdleTime {
		idle[0].close()
		idle = idle[1:]
	}
	if last := len(idle) - 1; last >= 0 {
		b.idle[address] = idle[:last]
		return idle[last], nil
	}
	delete(b.idle, address)
	life, kill := context.WithCancel(context.Background())
	c := &conn{Broker: sarama.NewBroker(address), kill: kill}
	if err := c.Open(b.client.Config(life)); err != nil { // it dials in the background
		kill()
		return nil, err
	}
	return c, nil
}

func (b *Broker) giveBack(c *conn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed || len(b.idle[c.Addr()]) >= maxIdleConns {
		c.close()
		return
	}
	c.idleSince = time.Now()
	b.idle[c.Addr()] = append(b.idle[c.Addr()], c)
	if b.trim == nil {
		b.trim = time.AfterFunc(extraIdleTime, b.trimIdle)
	}
}

// trimIdle closes what a burst has left behind.
func (b *Broker) trimIdle() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.trim = nil
	for address, idle := range b.idle {
		for len(idle) > spareConns && time.Since(idle[0].idleSince) >= extraIdleTime {
			idle[0].close()
			idle = idle[1:]
		}
		if b.idle[address] = idle; len(idle) > spareConns && b.trim == nil {
			b.trim = time.AfterFunc(extraIdleTime/10, b.trimIdle)
		}
	}
}

func (b *Broker) closeIdle(address string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range b.idle[address] {
		c.close()
	}
	delete(b.idle, address)
}

// Close closes the connections that send. Subscribers are closed on their own.
func (b *Broker) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	if b.trim != nil {
		b.trim.Stop()
	}
	for _, conns := range b.idle {
		for _, c := range conns {
			c.close()
		}
	}
	clear(b.idle)
	return nil
}

// answers reports whether the broker at address is up.
func (b *Broker) answers(ctx context.Context, address string) bool {
	return b.request(ctx, address, func(node *sarama.Broker) error {
		_, err := node.GetMetadata(&sarama.MetadataRequest{Version: 4, Topics: []string{}})
		return err
	}) == nil
}
