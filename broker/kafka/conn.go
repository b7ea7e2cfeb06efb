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
)

type conn struct {
	*sarama.Broker
	kill      context.CancelFunc
	idleSince time.Time
}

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
	unwatch := context.AfterFunc(ctx, c.kill)
	err = exchange(c.Broker)
	if interrupted := !unwatch(); err == nil && !interrupted {
		b.giveBack(c)
		return nil
	}
	c.close()
	if err == nil {
		return nil
	}
	b.closeIdle(address) // what broke this one has most likely broken them too
	return fmt.Errorf("broker %s: %w", address, err)
}

func (b *Broker) borrow(address string) (*conn, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil, errors.New("the Kafka client is closed")
	}
	for len(b.idle[address]) > 0 {
		last := len(b.idle[address]) - 1
		c := b.idle[address][last]
		b.idle[address] = b.idle[address][:last]
		if time.Since(c.idleSince) < maxIdleTime {
			return c, nil
		}
		c.close()
	}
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
	for _, conns := range b.idle {
		for _, c := range conns {
			c.close()
		}
	}
	clear(b.idle)
	return nil
}
