package servers

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/lib/pq"
)

const superuser = "postgres"

// PostgresConfig configures a private PostgreSQL. The zero value is a durable
// server that allows logical replication.
type PostgresConfig struct {
	// Settings are added to postgresql.conf, so ALTER SYSTEM can still change them.
	Settings map[string]string
}

// Postgres is a private PostgreSQL cluster in a temporary directory. The methods
// that start, stop, crash or freeze it must not be called concurrently.
type Postgres struct {
	bin     string
	dir     string
	port    int
	process *Process
}

// StartPostgres creates a cluster and returns once it accepts connections. The
// error wraps [ErrNoPostgres] if the server is not installed.
func StartPostgres(ctx context.Context, cfg PostgresConfig) (*Postgres, error) {
	bin, err := findPostgres()
	if err != nil {
		return nil, err
	}
	return createPostgres(ctx, bin, func(p *Postgres) error {
		err := run(ctx, p.program("initdb", "--pgdata", p.Dir(), "--username", superuser,
			"--auth", "trust", "--encoding", "UTF8", "--locale", "C", "--no-sync"))
		if err != nil {
			return err
		}
		return p.configure(cfg.Settings)
	})
}

// StartStandby copies the cluster and starts the copy as a streaming standby,
// which the caller stops. The name is what synchronous_standby_names matches.
func (p *Postgres) StartStandby(ctx context.Context, name string) (*Postgres, error) {
	source := p.URL("postgres") + "&application_name=" + url.PathEscape(name)
	standby, err := createPostgres(ctx, p.bin, func(standby *Postgres) error {
		return run(ctx, standby.program("pg_basebackup", "--pgdata", standby.Dir(), "--dbname", source,
			"--write-recovery-conf", "--checkpoint", "fast", "--no-sync"))
	})
	if err != nil {
		return nil, err
	}
	if err := standby.awaitStreaming(ctx); err != nil {
		standby.Stop()
		return nil, err
	}
	return standby, nil
}

// createPostgres starts a server on the data directory that fill makes.
func createPostgres(ctx context.Context, bin string, fill func(*Postgres) error) (*Postgres, error) {
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	dir, err := UnprivilegedDir("postgres")
	if err != nil {
		return nil, err
	}
	p := &Postgres{bin: bin, dir: dir, port: port}
	if err = fill(p); err == nil {
		err = p.Start(ctx)
	}
	if err != nil {
		p.Stop()
		return nil, err
	}
	return p, nil
}

func (p *Postgres) configure(overrides map[string]string) error {
	settings := map[string]string{
		"listen_addresses":        loopback,
		"unix_socket_directories": "",
		"max_connections":         "300",
		"wal_level":               "logical",
		"max_replication_slots":   "64",
		"max_wal_senders":         "64",
	}
	maps.Copy(settings, overrides)

	path := filepath.Join(p.Dir(), "postgresql.conf")
	conf, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	escape := strings.NewReplacer(`'`, `''`, `\`, `\\`)
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		conf = fmt.Appendf(conf, "%s = '%s'\n", name, escape.Replace(settings[name]))
	}
	return os.WriteFile(path, conf, 0o600)
}

func (p *Postgres) program(name string, args ...string) ProcessConfig {
	return ProcessConfig{
		Path: p.Bin(name),
		Args: args,
		// On macOS the server refuses to start without a valid locale.
		Env:          []string{"LC_ALL=C"},
		Dir:          p.dir,
		Log:          filepath.Join(p.dir, name+".log"),
		Unprivileged: true,
	}
}

// Start starts the server again after Crash, on the same port and data, and
// returns once recovery is over.
func (p *Postgres) Start(ctx context.Context) error {
	if p.process != nil && p.process.Running() {
		return errors.New("PostgreSQL is already running")
	}
	cfg := p.program("postgres", "-D", p.Dir(), "-p", strconv.Itoa(p.port))
	// An immediate shutdown. SIGKILL would leak the server's shared memory.
	cfg.StopSignal = syscall.SIGQUIT
	process, err := StartProcess(cfg)
	if err != nil {
		return err
	}
	p.process = process
	return process.WaitReady(ctx, func(ctx context.Context) error {
		return execSQL(ctx, p.URL("postgres"), "SELECT 1")
	})
}

// Promote makes a standby a primary and returns once it takes writes.
func (p *Postgres) Promote(ctx context.Context) error {
	if err := execSQL(ctx, p.URL("postgres"), "SELECT pg_promote(wait => false)"); err != nil {
		return fmt.Errorf("promote the standby: %w", err)
	}
	return p.process.WaitReady(ctx, func(ctx context.Context) error {
		return execSQL(ctx, p.URL("postgres"), "SELECT pg_current_wal_lsn()") // fails during recovery
	})
}

// SwitchOver stops this primary cleanly, which gives a streaming standby every
// commit, promotes that standby, and starts this server again as its standby.
func (p *Postgres) SwitchOver(ctx context.Context, standby *Postgres) error {
	source := pq.QuoteLiteral(standby.URL("postgres"))
	if err := execSQL(ctx, p.URL("postgres"), "ALTER SYSTEM SET primary_conninfo = "+source); err != nil {
		return err
	}
	// To the postmaster alone, which stops its children in the right order.
	if err := p.process.cmd.Process.Signal(syscall.SIGINT); err != nil {
		return err
	}
	if err := p.process.Wait(ctx); err != nil {
		return err
	}
	if err := standby.Promote(ctx); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(p.Dir(), "standby.signal"), nil, 0o644); err != nil {
		return err
	}
	// The owner of the data must be able to sync the file.
	if err := os.Chmod(filepath.Join(p.Dir(), "standby.signal"), 0o666); err != nil {
		return err
	}
	if err := p.Start(ctx); err != nil {
		return err
	}
	return p.awaitStreaming(ctx)
}

// awaitStreaming returns once a standby receives its primary's log.
func (p *Postgres) awaitStreaming(ctx context.Context) error {
	return p.process.WaitReady(ctx, func(ctx context.Context) error {
		return execSQL(ctx, p.URL("postgres"), "SELECT 1 / count(*) FROM pg_stat_wal_receiver WHERE status = 'streaming'")
	})
}

// Crash kills every backend with SIGKILL and ends the server with no checkpoint.
// Clients get no goodbye, and the next Start recovers from the log.
func (p *Postgres) Crash() {
	if p.process == nil {
		return
	}
	p.process.Freeze()
	p.process.signalChildren(syscall.SIGKILL)
	p.process.Stop()
}

// Freeze suspends all of the server's processes. Connections stay open and silent.
func (p *Postgres) Freeze() { p.process.Freeze() }

// Thaw undoes Freeze.
func (p *Postgres) Thaw() { p.process.Thaw() }

// Stop ends the server and deletes its data. It may be called more than once.
func (p *Postgres) Stop() {
	p.Crash()
	_ = os.RemoveAll(p.dir)
}

// URL returns the superuser's connection URL for a database. The database
// "postgres" exists from the start.
func (p *Postgres) URL(database string) string {
	u := url.URL{Scheme: "postgres", User: url.User(superuser), Host: p.Addr(), Path: "/" + database, RawQuery: "sslmode=disable"}
	return u.String()
}

// Addr returns the server's host and port.
func (p *Postgres) Addr() string { return hostPort(p.port) }

// Bin returns the path of one of the server's programs, such as "pg_dump".
func (p *Postgres) Bin(name string) string { return filepath.Join(p.bin, name) }

// Dir returns the data directory.
func (p *Postgres) Dir() string { return filepath.Join(p.dir, "data") }

// LogTail returns the end of the server's log.
func (p *Postgres) LogTail() string { return p.process.LogTail() }

// execSQL runs one statement on a connection of its own.
func execSQL(ctx context.Context, databaseURL, statement string) error {
	db, err := sql.Open("postgres", databaseURL)
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.ExecContext(ctx, statement)
	return err
}
