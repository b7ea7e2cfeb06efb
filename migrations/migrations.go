// Package migrations creates and upgrades Tailrace's schema.
//
// Call [Up] at start-up, or run "tailrace migrate" before a deploy. [Script] gives
// the same SQL to another migration tool, and [Grants] the privileges for a role that
// does not own the schema. An App and a forwarder call [Check] as they start to
// run; a program that only publishes may call it itself.
package migrations

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// Errors of [Check] and [Up], for errors.Is.
var (
	// ErrOutdated means that the database lacks migrations that this program needs,
	// or has no such schema at all.
	ErrOutdated = errors.New("migrations are missing")
	// ErrIncompatible means that a newer release changed the schema in a way
	// that this program cannot work with.
	ErrIncompatible = errors.New("the schema is too new")
)

// Each version is a directory, whose files are applied in the order of their names.
// A released one never changes. A later one either leaves every statement of the
// programs before it working, or has breakingMark and makes those statements fail,
// by renaming what they use: a program that is running does not check again.
//
//go:embed sql
var files embed.FS

const breakingMark = "-- tailrace: breaking"

var released = load(files)

// load returns the migrations in order. The nth directory is version n.
func load(fsys fs.FS) (list []store.Migration) {
	versions, _ := fs.Glob(fsys, "sql/*") // fails only on a malformed pattern
	for i, dir := range versions {
		parts, _ := fs.Glob(fsys, dir+"/*.sql")
		var script strings.Builder
		for _, part := range parts {
			body, _ := fs.ReadFile(fsys, part) // embedded, and just listed
			fmt.Fprintf(&script, "%s\n", body)
		}
		list = append(list, store.Migration{
			Version: i + 1, Name: path.Base(dir), SQL: script.String(), Breaking: strings.Contains(script.String(), breakingMark),
		})
	}
	return list
}

// Version is the schema version that this program was built for.
func Version() int { return len(released) }

// Up applies the missing migrations to cfg.Schema, all or none. Replicas may
// call it at once. With nothing to apply it needs no right to change the schema.
// While a long transaction holds a table that it needs, it retries for a minute.
func Up(ctx context.Context, db *sql.DB, cfg config.Config) error {
	cfg, err := cfg.Resolve()
	if err != nil {
		return err
	}
	s := store.New(db, cfg.Schema)
	if err = CheckStore(ctx, s); errors.Is(err, ErrOutdated) {
		if err = apply(ctx, s, cfg, released); err != nil {
			return fmt.Errorf("migrate schema %s: %w", cfg.Schema, err)
		}
		err = CheckStore(ctx, s) // a newer replica may have come first
	}
	if err != nil {
		return err
	}
	// A dump of one schema leaves publications out. Only the sources that read the
	// log need them, and those say what is wrong when one is missing.
	if err := s.Replication.CreatePublications(ctx); err != nil {
		cfg.Logger.DebugContext(ctx, "cannot check the publications", "error", err)
	}
	return nil
}

// retryFor is how long Up goes on trying for its locks.
const retryFor = time.Minute

// apply pauses between tries, so that the writers that queued behind one can pass.
func apply(ctx context.Context, s *store.Store, cfg config.Config, all []store.Migration) error {
	deadline := time.Now().Add(retryFor)
	for tries := 1; ; tries++ {
		applied, err := s.Migrations.Apply(ctx, all)
		if err == nil {
			for _, m := range applied {
				cfg.Logger.InfoContext(ctx, "applied a migration", "schema", cfg.Schema, "migration", m.Name)
			}
			return nil
		}
		if !errors.Is(err, store.ErrTablesBusy) || time.Now().After(deadline) {
			return err
		}
		cfg.Logger.WarnContext(ctx, "a long transaction blocks the migration; trying again", "schema", cfg.Schema)
		if !wait.Sleep(ctx, wait.Backoff(time.Second, 5*time.Second, tries)) {
			return errors.Join(err, ctx.Err())
		}
	}
}

// Check returns nil if this program can run on cfg.Schema as it is. A newer
// schema passes, as it must during a rolling deploy, unless it is incompatible.
func Check(ctx context.Context, db *sql.DB, cfg config.Config) error {
	cfg, err := cfg.Resolve()
	if err != nil {
		return err
	}
	return CheckStore(ctx, store.New(db, cfg.Schema))
}

// CheckStore is [Check] for Tailrace's own parts. It is not part of the public API.
func CheckStore(ctx context.Context, s *store.Store) error {
	schema := s.Schema()
	applied, err := s.Migrations.Applied(ctx)
	if err != nil {
		return fmt.Errorf("read the version of schema %s: %w", schema, err)
	}
	if len(applied) == 0 {
		return fmt.Errorf("%w: schema %s does not exist in this database, or has no migrations: "+
			`check TAILRACE_SCHEMA and TAILRACE_DATABASE_URL, or run "tailrace migrate", or call migrations.Up`, ErrOutdated, schema)
	}
	if len(applied) < Version() {
		return fmt.Errorf("%w: %s is at version %d and this program needs %d: run \"tailrace migrate\", or call migrations.Up",
			ErrOutdated, schema, len(applied), Version())
	}
	for _, m := range applied[Version():] {
		if m.Breaking {
			return fmt.Errorf("%w: %s has migration %s, which a program built for version %d cannot run on: upgrade Tailrace",
				ErrIncompatible, schema, m.Name, Version())
		}
	}
	return nil
}

// Script returns the migrations after version from as plain SQL, for another
// migration tool to run in one transaction. A database with no schema is at 0.
func Script(cfg config.Config, from int) (string, error) {
	cfg, err := cfg.Resolve()
	if err != nil {
		return "", err
	}
	if from < 0 || from > Version() {
		return "", fmt.Errorf("there is no schema version %d: give one from 0 to %d", from, Version())
	}
	return store.MigrationScript(cfg.Schema, released[from:]), nil
}
