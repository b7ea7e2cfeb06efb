package main

import (
	"context"
	"fmt"
	"log/slog"
	"os/exec"
	"strings"

	"github.com/jmoiron/sqlx"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/servers"
	"github.com/tailrace-go/tailrace/migrations"
)

const databaseName = "chaos"

// database is the publishers' or the consumers' PostgreSQL. They are apart, so that
// the consumers' can lose commits while the writers' ledger stays true.
type database struct {
	name     string
	postgres *servers.Postgres // the present primary
	// links are those of the processes under test.
	links []*servers.Proxy

	// The rig's own view, which it uses only while nothing is broken.
	ownLink  *servers.Proxy
	db       *sqlx.DB
	operator *admin.Admin
}

func (r *rig) startDatabases(ctx context.Context) (err error) {
	if r.database, err = r.startDatabase(ctx, "publishers", ledgerTable); err != nil {
		return err
	}
	r.consuming, err = r.startDatabase(ctx, "consumers", effectsTable)
	return err
}

func (r *rig) startDatabase(ctx context.Context, name, tables string) (_ *database, err error) {
	d := &database{name: name}
	// Frequent checkpoints keep the recovery from a crash short.
	d.postgres, err = servers.StartPostgres(ctx, servers.PostgresConfig{Settings: map[string]string{"checkpoint_timeout": "30s"}})
	if err != nil {
		return nil, err
	}
	r.onStop(func() { d.postgres.Stop() })
	r.keepLog("postgres-"+name, func() string { return d.postgres.LogTail() })
	if err := d.runProgram(ctx, "createdb", "--maintenance-db", d.postgres.URL("postgres"), databaseName); err != nil {
		return nil, err
	}
	if d.ownLink, err = servers.StartProxy(d.postgres.Addr()); err != nil {
		return nil, err
	}
	r.onStop(d.ownLink.Close)

	cfg := service{Role: config.RolePublisher, DatabaseURL: d.urlThrough(d.ownLink)}.config()
	db, err := app.Open(cfg)
	if err != nil {
		return nil, err
	}
	r.onStop(func() { _ = db.Close() })
	db.SetMaxIdleConns(0) // a crash would leave dead ones
	d.db = sqlx.NewDb(db, "postgres")
	if _, err := db.ExecContext(ctx, tables+";"+timerMovesTable); err != nil {
		return nil, err
	}
	cfg.Logger = slog.New(slog.DiscardHandler)
	if d.operator, err = admin.New(db, cfg); err != nil {
		return nil, err
	}
	return d, migrations.Up(ctx, db, cfg)
}

// runProgram runs one of PostgreSQL's client programs.
func (d *database) runProgram(ctx context.Context, name string, args ...string) error {
	if out, err := exec.CommandContext(ctx, d.postgres.Bin(name), args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, out)
	}
	return nil
}

// newLink returns a proxy to d, and the URL that leads through it.
func (r *rig) newLink(d *database) (*servers.Proxy, string, error) {
	link, err := servers.StartProxy(d.postgres.Addr())
	if err != nil {
		return nil, "", err
	}
	r.onStop(link.Close)
	d.links = append(d.links, link)
	return link, d.urlThrough(link), nil
}

func (d *database) urlThrough(link *servers.Proxy) string {
	return strings.Replace(d.postgres.URL(databaseName), d.postgres.Addr(), link.Addr(), 1)
}

func (d *database) eachLink(do func(*servers.Proxy)) {
	for _, link := range d.links {
		do(link)
	}
}

// moveTo leads new connections to another primary, and returns the former one.
func (d *database) moveTo(primary *servers.Postgres) (former *servers.Postgres) {
	former, d.postgres = d.postgres, primary
	d.ownLink.Redirect(primary.Addr())
	d.eachLink(func(link *servers.Proxy) { link.Redirect(primary.Addr()) })
	return former
}

// outages are looked up for each round, since the primary changes.
func (d *database) outages() []fault {
	pg, name := d.postgres, "the "+d.name+"' PostgreSQL"
	crash := outage(name+": crash", pg.Crash, pg.Start)
	return []fault{crash, crash, between(name+": freeze", pg.Freeze, pg.Thaw)}
}
