package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/wait"
	"github.com/tailrace-go/tailrace/lab/servers"
)

const (
	// lookEvery is how often the benchmark looks whether a contender has finished.
	lookEvery = 10 * time.Millisecond
	// longestRun turns a contender that is stuck into an error.
	longestRun = 20 * time.Minute
)

// rig is the servers that the contenders share.
type rig struct {
	options
	dir           string
	postgres      *servers.Postgres
	admin         *sql.DB
	postmasterPID int
	machine       string
	trials        int

	// These are slow to start, so a row's runs share them.
	kafka    *servers.Kafka
	connect  *servers.Connect
	rabbitMQ *servers.RabbitMQ
}

func startRig(ctx context.Context, o options) (_ *rig, err error) {
	r := &rig{options: o}
	if r.dir, err = servers.TempDir("bench"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			r.stop()
		}
	}()
	// Commits are durable. The sizes keep a checkpoint from falling into one
	// contender's run and not another's.
	r.postgres, err = servers.StartPostgres(ctx, servers.PostgresConfig{Settings: map[string]string{
		"shared_buffers": "1GB", "min_wal_size": "2GB", "max_wal_size": "8GB",
	}})
	if err != nil {
		return nil, err
	}
	pidFile, err := os.ReadFile(filepath.Join(r.postgres.Dir(), "postmaster.pid"))
	if err != nil {
		return nil, err
	}
	if _, err := fmt.Sscan(string(pidFile), &r.postmasterPID); err != nil {
		return nil, fmt.Errorf("read postmaster.pid: %w", err)
	}
	if r.admin, err = sql.Open("postgres", r.postgres.URL("postgres")); err != nil {
		return nil, err
	}
	var version string
	err = r.admin.QueryRowContext(ctx, `SELECT split_part(current_setting('server_version'), ' ', 1)`).Scan(&version)
	r.machine = fmt.Sprintf("%d cores (%s/%s), %s, PostgreSQL %s with fsync on", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version(), version)
	return r, err
}

func (r *rig) stop() {
	r.stopBrokers()
	if r.admin != nil {
		r.admin.Close()
	}
	if r.postgres != nil {
		r.postgres.Stop()
	}
	os.RemoveAll(r.dir)
}

func (r *rig) stopBrokers() {
	if r.connect != nil {
		r.connect.Stop()
	}
	if r.kafka != nil {
		r.kafka.Stop()
	}
	if r.rabbitMQ != nil {
		r.rabbitMQ.Stop()
	}
	r.kafka, r.connect, r.rabbitMQ = nil, nil, nil
}

// trial is one run of one contender, with a database and topics of its own.
type trial struct {
	*rig
	id       string // names the database, and begins each topic's name
	db       *sql.DB
	cfg      config.Config
	bus      bus
	profile  string
	cleanups []func()
	settings []string // of the servers, in words

	partitions    int
	databaseProxy *servers.Proxy // if the database is distant
	fakeKafka     *kfake.Cluster // if the broker is faultyKafka
}

// try runs c once. It also returns the servers' settings, in words.
func (r *rig) try(ctx context.Context, row row, c contender) (_ []sample, setting string, err error) {
	ctx, cancel := context.WithTimeout(ctx, longestRun)
	defer cancel()
	r.trials++
	t := &trial{rig: r, id: fmt.Sprintf("run%d", r.trials), cfg: config.Config{Logger: slog.New(slog.DiscardHandler)}}
	t.partitions, t.settings = cmp.Or(row.partitions, r.partitions), []string{r.machine}
	defer func() {
		for _, cleanup := range slices.Backward(t.cleanups) {
			cleanup()
		}
		debug.FreeOSMemory() // now, and not during the next run
	}()
	if r.profiles != "" {
		if err := os.MkdirAll(r.profiles, 0o755); err != nil {
			return nil, "", err
		}
		t.profile = filepath.Join(r.profiles, row.name+"-"+c.name+".pprof")
	}
	if err := t.createDatabase(ctx); err != nil {
		return nil, "", err
	}
	if row.broker != noBroker {
		described, err := t.startBroker(ctx, row.broker)
		if err != nil {
			return nil, "", err
		}
		t.settings = append(t.settings, described)
	}
	if r.shrink > 1 {
		t.settings = append(t.settings, fmt.Sprintf("every count divided by %d", r.shrink))
	}
	samples, err := c.run(ctx, t)
	return samples, strings.Join(t.settings, "; "), err
}

func (t *trial) cleanup(fn func()) { t.cleanups = append(t.cleanups, fn) }

func (t *trial) createDatabase(ctx context.Context) (err error) {
	if _, err := t.admin.ExecContext(ctx, "CREATE DATABASE "+t.id); err != nil {
		return err
	}
	t.cleanup(func() { _, _ = t.admin.Exec("DROP DATABASE " + t.id + " WITH (FORCE)") }) // else it goes with the server
	t.cfg.DatabaseURL = t.postgres.URL(t.id)
	if t.db, err = sql.Open("postgres", t.cfg.DatabaseURL); err != nil {
		return err
	}
	t.db.SetMaxIdleConns(32)
	t.cleanup(func() { t.db.Close() })
	return nil
}

// finishSetUp leaves the server no work from the set-up to do during the timed part.
func (t *trial) finishSetUp(ctx context.Context, tables ...string) error {
	for _, table := range tables {
		if _, err := t.db.ExecContext(ctx, "VACUUM (ANALYZE) "+table); err != nil {
			return err
		}
	}
	_, err := t.db.ExecContext(ctx, "CHECKPOINT")
	return err
}

// size returns a count as -shrink leaves it.
func (t *trial) size(count int) int { return (count + t.shrink - 1) / t.shrink }

// length returns a time as -shrink leaves it.
func (t *trial) length(d time.Duration) time.Duration { return d / time.Duration(t.shrink) }

// condition reports whether something has happened yet.
type condition func(context.Context) (bool, error)

// holds returns the condition that a query gives true.
func (t *trial) holds(query string, args ...any) condition {
	return func(ctx context.Context) (yes bool, err error) {
		err = t.db.QueryRowContext(ctx, query, args...).Scan(&yes)
		return yes, err
	}
}

// await waits for each condition in turn, while p runs. It returns when the look
// that found the last one true began, so a costly last look is not timed.
func await(ctx context.Context, p *servers.Process, conditions ...condition) (at time.Time, err error) {
	for len(conditions) > 0 {
		at = time.Now()
		switch yes, err := conditions[0](ctx); {
		case err != nil:
			return at, err
		case yes:
			conditions = conditions[1:]
		case !p.Running():
			return at, errors.Join(errors.New("the process ended early"), p.Wait(ctx))
		case !wait.Sleep(ctx, lookEvery):
			return at, fmt.Errorf("%w\n%s", ctx.Err(), p.LogTail())
		}
	}
	return at, nil
}
