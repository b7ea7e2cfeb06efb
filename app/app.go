// Package app wires Tailrace into a service: transactions that publish, handlers
// that apply each message once, and the forwarder between them.
//
// Make an [App] with [New], add handlers with [App.Handle], publish inside
// [App.InTx], and call [App.Run] until the process is to stop.
package app

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/broker/kafka"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/forwarder"
	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
	"github.com/tailrace-go/tailrace/outbox"
)

// App is one service's use of Tailrace.
type App struct {
	cfg        config.Config
	db         *sql.DB
	store      *store.Store
	outbox     *outbox.Outbox
	broker     broker.Broker        // nil in a process that only publishes
	forwarder  *forwarder.Forwarder // nil without that role
	consumer   *consume.Consumer
	operations *operations

	running   chan struct{}
	announcer announcer

	mu       sync.Mutex
	started  bool
	handlers []*handler
	retired  []string
	topics   []broker.Topic
	mistakes []error // in the wiring; Run reports them
}

// Format prints only a name: the fields hold secrets.
func (*App) Format(f fmt.State, _ rune) { fmt.Fprint(f, "app.App") }

// Option adjusts how [New] builds an [App].
type Option func(*options)

type options struct {
	broker      broker.Broker
	newWatcher  func(config.Config) (forwarder.Watcher, error)
	newRabbitMQ func(config.Config) (broker.Broker, error)
}

// WithBroker replaces Kafka. Run closes the broker when it returns.
func WithBroker(b broker.Broker) Option { return func(o *options) { o.broker = b } }

// WithCDC makes the source "cdc" available: pass cdc.New. It changes nothing
// until the settings choose that source.
func WithCDC(newWatcher func(config.Config) (forwarder.Watcher, error)) Option {
	return func(o *options) { o.newWatcher = newWatcher }
}

// WithRabbitMQ makes RabbitMQ available: pass amqp.New. It changes nothing until
// the settings have a RabbitMQ URL.
func WithRabbitMQ[B broker.Broker](newBroker func(config.Config) (B, error)) Option {
	return func(o *options) {
		o.newRabbitMQ = func(cfg config.Config) (broker.Broker, error) { return newBroker(cfg) }
	}
}

// Open returns a pool of up to 32 connections to cfg.DatabaseURL. It does not
// connect. Any pool will do for [New], but in this one no call outlasts its
// context when the network goes silent, as it does with plain lib/pq.
func Open(cfg config.Config) (*sql.DB, error) {
	cfg, err := cfg.Resolve()
	if err != nil {
		return nil, err
	}
	if cfg.DatabaseURL == "" {
		return nil, errors.New("TAILRACE_DATABASE_URL (Config.DatabaseURL) is not set: give it a URL such as postgres://user:password@host:5432/database")
	}
	db, err := store.Open(cfg.DatabaseURL)
	if err != nil {
		return nil, fmt.Errorf("TAILRACE_DATABASE_URL (Config.DatabaseURL) is not valid: %w", err)
	}
	return db, nil
}

// New checks cfg and builds the parts that it asks for. It connects to nothing
// and starts nothing.
func New(db *sql.DB, cfg config.Config, opts ...Option) (*App, error) {
	cfg, err := cfg.Resolve()
	if err != nil {
		return nil, err
	}
	if db == nil {
		return nil, errors.New("there is no database: pass the pool from app.Open, or your own")
	}
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	a := &App{cfg: cfg, db: db, store: store.New(db, cfg.Schema), broker: o.broker, running: make(chan struct{})}
	if a.outbox, err = outbox.New(cfg); err != nil {
		return nil, err
	}
	a.consumer = consume.New(db, cfg, a.store, a.outbox, a.nudge)
	if a.broker == nil {
		if a.broker, err = a.newBroker(o); err != nil {
			return nil, err
		}
	}
	if a.operations, err = a.newOperations(); err != nil {
		return nil, err
	}
	if a.has(config.RoleForwarder) && (a.broker != nil || cfg.Source == config.SourceDebezium) {
		if a.forwarder, err = a.newForwarder(o); err != nil {
			return nil, err
		}
	}
	return a, nil
}

func (a *App) has(role config.Role) bool {
	return len(a.cfg.Roles) == 0 || slices.Contains(a.cfg.Roles, role)
}

// newBroker returns the broker that the settings name, or nil if they need none.
func (a *App) newBroker(o options) (broker.Broker, error) {
	hasKafka, hasRabbitMQ := len(a.cfg.Kafka.Brokers) > 0, a.cfg.RabbitMQ.URL != ""
	// A role that was asked for by name must not be dropped in silence.
	needed := slices.Contains(a.cfg.Roles, config.RoleConsumer) ||
		slices.Contains(a.cfg.Roles, config.RoleForwarder) && a.cfg.Source != config.SourceDebezium
	switch {
	case hasKafka && hasRabbitMQ:
		return nil, errors.New("TAILRACE_KAFKA_BROKERS and TAILRACE_RABBITMQ_URL are both set: unset one")
	case hasRabbitMQ && o.newRabbitMQ == nil:
		return nil, errors.New("TAILRACE_RABBITMQ_URL is set, but this program was built without RabbitMQ: pass app.WithRabbitMQ(amqp.New) to app.New")
	case hasRabbitMQ:
		return o.newRabbitMQ(a.cfg)
	case hasKafka || needed:
		return kafka.New(a.cfg)
	}
	return nil, nil
}

func (a *App) newForwarder(o options) (*forwarder.Forwarder, error) {
	var with []forwarder.Option
	if a.cfg.Source == config.SourceCDC && o.newWatcher != nil {
		watcher, err := o.newWatcher(a.cfg)
		if err != nil {
			return nil, err
		}
		with = append(with, forwarder.WithWatcher(watcher))
	}
	return forwarder.FromStore(a.store, a.broker, a.cfg, a.operations.metrics.ObserveSend, with...)
}

// CreateTopics has Run create the topics that do not exist yet. No other topic is
// ever created, whatever the broker's auto.create.topics.enable says. A topic may
// be given more than once, with the same settings.
func (a *App) CreateTopics(topics ...broker.Topic) {
	a.wire("CreateTopics", func() error {
		for _, topic := range topics {
			if err := text.CheckTopic(topic.Name); err != nil {
				return fmt.Errorf("the topic %q is not legal: %w", topic.Name, err)
			}
			if topic.Partitions < 0 || topic.ReplicationFactor < 0 {
				return fmt.Errorf("topic %s has a negative count: leave it 0 for the broker's default", topic.Name)
			}
			if i := slices.IndexFunc(a.topics, func(known broker.Topic) bool { return known.Name == topic.Name }); i < 0 {
				a.topics = append(a.topics, topic)
			} else if !reflect.DeepEqual(a.topics[i], topic) {
				return fmt.Errorf("topic %s is declared twice, with different settings: keep one", topic.Name)
			}
		}
		return nil
	})
}

// wire makes a change that must come before Run, and keeps its error for Run.
func (a *App) wire(method string, change func() error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.started {
		panic("tailrace: App." + method + " was called after Run")
	}
	if err := change(); err != nil {
		a.mistakes = append(a.mistakes, err)
	}
}

// Publish stores events in a transaction of the caller's own. The forwarder finds
// them at its next poll; after [App.InTx] it looks at once.
func (a *App) Publish(ctx context.Context, tx outbox.Tx, events ...outbox.Event) error {
	if err := a.outbox.Publish(ctx, tx, events...); err != nil {
		return err
	}
	return a.announce(ctx, tx, events)
}

func (a *App) nudge() {
	if a.forwarder != nil {
		a.forwarder.Nudge()
	}
}
