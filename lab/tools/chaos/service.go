package main

import (
	"context"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/forwarder/cdc"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// The timeouts are shorter than the defaults, so that a fault of a few seconds
// sets off a takeover or a rebalance.
const (
	leaseTTL        = 2 * time.Second
	kafkaTimeout    = 2 * time.Second
	metadataRefresh = 3 * time.Second
	sessionTimeout  = 4 * time.Second
	handlerTimeout  = 3 * time.Second
	shutdownTimeout = 12 * time.Second
)

// serviceCommand is the first argument with which the rig starts itself as a
// forwarder or a consumer. The second is a service, as JSON.
const serviceCommand = "service"

const serviceName = "chaos"

// service is one process under test.
type service struct {
	Role        config.Role
	Source      config.Source
	DatabaseURL string
	// Brokers leads from each advertised address to the one behind its proxy.
	Brokers  map[string]string
	Sabotage string
	// Version is the last of the event types that a consumer has routes for.
	Version int
}

func (s service) config() config.Config {
	cfg := config.Config{
		DatabaseURL: s.DatabaseURL, Service: serviceName, Roles: []config.Role{s.Role}, Source: s.Source, ShutdownTimeout: shutdownTimeout,
		Kafka:     config.Kafka{Timeout: kafkaTimeout, SessionTimeout: sessionTimeout, MetadataRefresh: metadataRefresh},
		Forwarder: config.Forwarder{LeaseTTL: leaseTTL},
		Handler: config.Handler{
			Timeout: handlerTimeout,
			Retry:   config.Retry{QuickDelay: 5 * time.Millisecond, Delay: 100 * time.Millisecond, MaxDelay: 500 * time.Millisecond},
		},
		Logger: slog.New(slog.NewTextHandler(os.Stderr, nil)),
	}
	if s.Role == config.RoleConsumer {
		cfg.Roles = append(cfg.Roles, config.RoleForwarder) // for the events that its handlers publish
	}
	for advertised := range s.Brokers {
		cfg.Kafka.Brokers = append(cfg.Kafka.Brokers, advertised)
	}
	return cfg
}

// serve runs a service until ctx ends. App.Run refuses to start without its
// database, so it is tried again if that was unreachable. Any other error ends the process.
func serve(ctx context.Context, encoded string) error {
	var s service
	if err := json.Unmarshal([]byte(encoded), &s); err != nil {
		return fmt.Errorf("%q is for the rig's own use: %w", serviceCommand, err)
	}
	for {
		err := s.run(ctx)
		if !errors.Is(err, errNotStarted) || !isUnreachable(err) {
			return err
		}
		slog.Warn("cannot start yet", "error", err)
		if !wait.Sleep(ctx, 250*time.Millisecond) {
			return nil
		}
	}
}

var errNotStarted = errors.New("it has not started")

// isUnreachable reports whether err comes of a database that is down, silent or demoted.
func isUnreachable(err error) bool {
	if code := store.SQLState(err); code != "" {
		const readOnly, idleTimeout = "25006", "25P03"
		return code[:2] == "08" || code[:2] == "57" || code == readOnly || code == idleTimeout
	}
	_, ofNetwork := errors.AsType[net.Error](err) // as is a context's deadline
	return ofNetwork || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, driver.ErrBadConn)
}

func (s service) run(ctx context.Context) error {
	cfg := s.config()
	db, err := app.Open(cfg)
	if err != nil {
		return err
	}
	defer db.Close()

	options := []app.Option{app.WithCDC(cdc.New)}
	var extra []app.HandlerOption
	switch {
	case s.Role == config.RoleForwarder && s.Sabotage == sabotageCursor:
		return forwardByCursor(ctx, db, cfg)
	case s.Role == config.RoleForwarder && s.Sabotage == sabotageLeaderAcks:
		hasty, err := newHastyBroker(cfg, s.Brokers)
		if err != nil {
			return err
		}
		options = append(options, app.WithBroker(hasty))
	case s.Sabotage == sabotageNoDedup:
		extra = []app.HandlerOption{withoutDedup()}
	}
	a, err := app.New(db, cfg, options...)
	if err != nil {
		return err
	}
	if s.Role == config.RoleConsumer {
		addHandlers(a, s.Version, extra...)
	}
	err = a.Run(ctx)
	select {
	case <-a.Running():
	default:
		if err != nil {
			err = fmt.Errorf("%w: %w", errNotStarted, err)
		}
	}
	return err
}
