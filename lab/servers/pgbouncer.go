package servers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
)

// pgBouncerINI takes the server's host and port, then PgBouncer's own. Round
// robin moves a client between server connections as a busy pool would, which
// shows up any reliance on session state even in a quiet test.
const pgBouncerINI = `[databases]
* = host=%s port=%s

[pgbouncer]
listen_addr = %s
listen_port = %d
unix_socket_dir =
auth_type = trust
auth_file = users.txt
pool_mode = transaction
server_round_robin = 1
default_pool_size = 20
max_client_conn = 500
server_login_retry = 1
ignore_startup_parameters = extra_float_digits
log_connections = 0
log_disconnections = 0
`

// PgBouncer is a private PgBouncer in transaction mode.
type PgBouncer struct {
	url     string
	dir     string
	process *Process
}

// StartPgBouncer starts a pool in front of a database, for the user that the URL
// names, and returns once a query has passed through it.
func StartPgBouncer(ctx context.Context, databaseURL string) (*PgBouncer, error) {
	target, err := url.Parse(databaseURL)
	if err != nil || target.Hostname() == "" || target.User.Username() == "" {
		return nil, errors.New("PgBouncer needs a database URL of the form postgres://user@host:port/database")
	}
	path, err := exec.LookPath("pgbouncer")
	if err != nil {
		// Debian puts it where only root's PATH looks.
		if path = "/usr/sbin/pgbouncer"; !exists(path) {
			return nil, fmt.Errorf("%w: run `scripts/need pgbouncer`", err)
		}
	}
	dir, err := UnprivilegedDir("pgbouncer")
	if err != nil {
		return nil, err
	}
	b := &PgBouncer{dir: dir}
	if err := b.start(ctx, path, target); err != nil {
		b.Stop()
		return nil, err
	}
	return b, nil
}

func (b *PgBouncer) start(ctx context.Context, path string, target *url.URL) error {
	port, err := FreePort()
	if err != nil {
		return err
	}
	b.url = pooledURL(*target, port)

	password, _ := target.User.Password()
	files := map[string]string{
		"pgbouncer.ini": fmt.Sprintf(pgBouncerINI, target.Hostname(), cmp.Or(target.Port(), "5432"), loopback, port),
		"users.txt":     fmt.Sprintf("%q %q\n", target.User.Username(), password),
	}
	for name, text := range files {
		// Another user may have to read it; the directory keeps the rest out.
		if err := os.WriteFile(filepath.Join(b.dir, name), []byte(text), 0o644); err != nil {
			return err
		}
	}
	b.process, err = StartProcess(ProcessConfig{
		Path:         path,
		Args:         []string{"pgbouncer.ini"},
		Dir:          b.dir,
		Log:          filepath.Join(b.dir, "pgbouncer.log"),
		Unprivileged: true,
	})
	if err != nil {
		return err
	}
	return b.process.WaitReady(ctx, func(ctx context.Context) error { return execSQL(ctx, b.url, "SELECT 1") })
}

func pooledURL(u url.URL, port int) string {
	query := u.Query()
	query.Set("sslmode", "disable")
	query.Set("binary_parameters", "yes")
	u.Host, u.RawQuery = hostPort(port), query.Encode()
	return u.String()
}

// URL returns the database's URL through the pool, for lib/pq. It sets
// binary_parameters: without it lib/pq prepares a statement and binds it in two
// round trips, which outside a transaction may reach two server connections.
func (b *PgBouncer) URL() string { return b.url }

// Stop ends the pool and deletes its files. It may be called more than once.
func (b *PgBouncer) Stop() {
	if b.process != nil {
		b.process.Stop()
	}
	_ = os.RemoveAll(b.dir)
}
