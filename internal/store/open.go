package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/lib/pq"
)

// cancelGrace is how long the server gets to answer after a context has ended.
const cancelGrace = time.Second

// Open returns a lib/pq pool in which no call outlives its context by more than
// a moment. lib/pq alone asks the server to cancel and then waits for its
// answer, which on a silent network never comes.
func Open(databaseURL string) (*sql.DB, error) {
	cfg, err := ParseURL(databaseURL)
	if err != nil {
		return nil, err
	}
	if cfg.ConnectTimeout == 0 {
		cfg.ConnectTimeout = 10 * time.Second
	}
	if cfg.ApplicationName == "" {
		cfg.ApplicationName = "tailrace"
	}
	db := sql.OpenDB(connector{cfg})
	db.SetMaxOpenConns(32)
	db.SetMaxIdleConns(32)
	db.SetConnMaxIdleTime(time.Minute)
	return db, nil
}

// ParseURL reads a database's URL as the pool does. Its error says how to fix the
// URL, to follow "SETTING is not valid: ". The parser's own can quote the password.
func ParseURL(databaseURL string) (pq.Config, error) {
	cfg, err := pq.NewConfig(databaseURL)
	if err == nil {
		return cfg, nil
	}
	if _, isURL := errors.AsType[*url.Error](err); !isURL && strings.Contains(err.Error(), "sslmode") {
		return pq.Config{}, errors.New("its sslmode is unknown: use disable, prefer, require, verify-ca or verify-full")
	}
	return pq.Config{}, errors.New("write it as postgres://user:password@host:5432/database, with special characters percent-encoded")
}

type connector struct{ cfg pq.Config }

func (connector) Driver() driver.Driver { return &pipeliningDriver{} }

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	inner, err := pq.NewConnectorConfig(c.cfg)
	if err != nil {
		return nil, err
	}
	sock := &socket{}
	inner.Dialer(sock)
	defer context.AfterFunc(ctx, sock.expire)()
	conn, err := inner.Connect(ctx)
	if errors.Is(err, pq.ErrSSLNotSupported) {
		return nil, fmt.Errorf("%w: turn it on, or on a network that you trust add ?sslmode=disable to the database's URL", err)
	} else if err != nil {
		return nil, err
	}
	sock.mu.Lock()
	sock.ready = true
	sock.mu.Unlock()
	bounded := &boundedConn{pqConn: conn.(pqConn), sock: sock}
	if err = bounded.whole.attach(conn); err == nil {
		err = bounded.noteStandby(ctx)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return bounded, nil
}

// socket is the dialer of one connection.
type socket struct {
	mu      sync.Mutex
	conn    net.Conn
	ready   bool // the session has begun
	expired bool
}

func (s *socket) Dial(network, address string) (net.Conn, error) {
	return s.DialTimeout(network, address, Timeout)
}

func (s *socket) DialTimeout(network, address string, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return s.DialContext(ctx, network, address)
}

// DialContext makes the session's socket. After that lib/pq dials only to send
// a cancel request, so a later call means that a context has ended.
func (s *socket) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	s.mu.Lock()
	cancelling := s.ready
	s.mu.Unlock()
	if cancelling {
		s.expire()
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	if cancelling {
		return conn, conn.SetDeadline(time.Now().Add(cancelGrace))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conn = conn
	return conn, nil
}

// expire ends the socket's waits after cancelGrace, and its use by the pool.
func (s *socket) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expired = true
	if s.conn != nil {
		_ = s.conn.SetDeadline(time.Now().Add(cancelGrace)) // fails only if it is closed already
	}
}

// pqConn is what database/sql uses of a lib/pq connection.
type pqConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.Pinger
	driver.SessionResetter
	driver.Validator
	driver.NamedValueChecker
}

type boundedConn struct {
	pqConn
	sock     *socket
	retireAt time.Time // zero on a primary
	whole    wholeStatements
	txCtx    context.Context // of a transaction that began with an opening
}

func (c *boundedConn) IsValid() bool {
	c.sock.mu.Lock()
	defer c.sock.mu.Unlock()
	return !c.sock.expired && c.pqConn.IsValid()
}
