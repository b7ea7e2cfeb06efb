package admin

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
	"github.com/tailrace-go/tailrace/migrations"
)

// Doctor checks the database, the broker and the settings for whatever stops
// events or could lose them. It changes nothing. A check that cannot be made is
// a finding too; the error is for a database that does not answer at all.
func (a *Admin) Doctor(ctx context.Context) (Checkup, error) {
	if err := a.store.Ping(ctx); err != nil && !errors.Is(err, store.ErrStandby) { // which is a finding
		return Checkup{}, fmt.Errorf("connect to PostgreSQL: %w", err)
	}
	d := &doctor{Admin: a, status: sync.OnceValues(func() (Status, error) { return a.Status(ctx) })}
	d.run(ctx, "durability", d.checkDurability)
	if d.run(ctx, "schema", d.checkVersion); d.unusable {
		return d.Checkup, nil
	}
	d.run(ctx, "grants", d.checkGrants)
	d.run(ctx, "bloat", d.checkBloat)
	d.run(ctx, "cleanup", d.checkCleanup)
	d.run(ctx, "forwarder", d.onStatus(d.checkForwarder))
	d.run(ctx, "events", d.onStatus(d.checkEvents))
	d.run(ctx, "repeats", d.onStatus(d.checkRepeats))
	d.run(ctx, "partitions", d.onStatus(d.checkPartitions))
	d.run(ctx, "handlers", d.onStatus(d.checkHandlers))
	d.run(ctx, "adopted", d.onStatus(d.checkAdopted))
	d.run(ctx, "slots", d.onStatus(d.checkSlots))
	if d.run(ctx, "topics", d.checkTopics); len(d.topics) > 0 {
		d.run(ctx, "replication", d.checkReplication)
		d.run(ctx, "size", d.checkSizes)
		d.run(ctx, "retention", d.checkRetention)
	}
	return d.Checkup, ctx.Err()
}

// doctor is one checkup under way, with what earlier checks have learnt.
type doctor struct {
	*Admin
	Checkup
	check string

	unusable bool // the schema is too old or too new
	status   func() (Status, error)
	topics   []usedTopic
}

// run makes one check, which returns what to say if it has found nothing.
func (d *doctor) run(ctx context.Context, name string, check func(context.Context) (fine string, err error)) {
	d.check = name
	before := len(d.Findings)
	switch fine, err := check(ctx); {
	case store.Misconfigured(err):
		d.warn("could not be checked: "+err.Error(), "run doctor as a role that may read the schema's tables")
	case err != nil:
		d.warn("could not be checked: "+err.Error(), "run doctor again")
	case len(d.Findings) == before:
		d.add(SeverityOK, fine, "")
	}
}

// onStatus makes a check of one that needs only the status.
func (d *doctor) onStatus(check func(Status) (fine string)) func(context.Context) (string, error) {
	return func(context.Context) (string, error) {
		status, err := d.status()
		if err != nil {
			return "", err
		}
		return check(status), nil
	}
}

func (d *doctor) add(severity Severity, message, fix string) {
	d.Findings = append(d.Findings, Finding{Check: d.check, Severity: severity, Message: message, Fix: fix})
}

func (d *doctor) warn(message, fix string) {
	d.Warnings++
	d.add(SeverityWarning, message, fix)
}

func (d *doctor) problem(message, fix string) {
	d.Problems++
	d.add(SeverityProblem, message, fix)
}

func (d *doctor) checkVersion(ctx context.Context) (string, error) {
	err := migrations.CheckStore(ctx, d.store)
	switch {
	case errors.Is(err, migrations.ErrOutdated):
		d.unusable = true
		d.problem(fmt.Sprintf("schema %s is missing, or older than version %d, so nothing in it was checked", d.cfg.Schema, migrations.Version()),
			"check TAILRACE_DATABASE_URL and TAILRACE_SCHEMA, then run: tailrace migrate")
	case errors.Is(err, migrations.ErrIncompatible):
		d.unusable = true
		d.problem(fmt.Sprintf("a newer release has changed schema %s in a way that this one cannot run on, so nothing in it was checked", d.cfg.Schema), "upgrade Tailrace")
	case err != nil:
		return "", err
	}
	return fmt.Sprintf("schema %s suits this release, which needs version %d", d.cfg.Schema, migrations.Version()), nil
}

// stale is the age from which an unsent event is worth a warning.
const stale = 5 * time.Minute

func (d *doctor) checkForwarder(status Status) string {
	f := status.Forwarder
	const start = "start the service with a broker in its settings, or run: tailrace forward"
	switch {
	case !f.Active && status.Unsent > 0:
		d.problem(fmt.Sprintf("no forwarder is running, and the oldest of %d unsent events has waited %s", status.Unsent, status.OldestUnsentAge), start)
	case !f.Active:
		d.warn("no forwarder is running, so new events will wait", start)
	case f.SourceTrouble != "":
		d.warn(fmt.Sprintf("source %s is not working: %s", f.Source, f.SourceTrouble), "fix that; the forwarder picks the source up again by itself")
	}
	return fmt.Sprintf("%s holds the lease, with source %s", f.Holder, f.Source)
}

func (d *doctor) checkEvents(status Status) string {
	for _, t := range status.Topics {
		if t.Paused != "" {
			d.problem(fmt.Sprintf("topic %s is paused with %d unsent: %s", t.Topic, t.Unsent, t.Paused), "fix that; the topic resumes by itself")
		}
		if t.Failed > 0 {
			d.problem(fmt.Sprintf("topic %s has %d failed, and %d held behind them", t.Topic, t.Failed, t.Held),
				"see why, then replay or discard them: tailrace list --topic "+text.ShellWord(t.Topic))
		}
		if t.Paused == "" && t.Failed == 0 && status.Forwarder.Active && t.OldestUnsentAge.Duration() > stale {
			d.warn(fmt.Sprintf("topic %s has %d unsent, the oldest for %s, and publishes %.0f a second", t.Topic, t.Unsent, t.OldestUnsentAge, t.Rate),
				"if tailrace status does not show it shrinking, read the log of "+status.Forwarder.Holder)
		}
	}
	return "no event has failed, and no topic is paused"
}

func (d *doctor) checkHandlers(status Status) string {
	for _, w := range status.Waiting {
		d.warn(w.cause(), w.fix())
	}
	for _, h := range status.Handlers {
		list := "tailrace list --handler " + text.ShellWord(h.Handler)
		if h.Dead > 0 {
			d.problem(fmt.Sprintf("handler %s has %d dead, and %d held", h.Handler, h.Dead, h.Held), "see why, then replay or discard them: "+list)
		}
		switch {
		case h.Retired && h.Parked > 0:
			d.problem(fmt.Sprintf("handler %s no longer runs, and has %d parked", h.Handler, h.Parked),
				"run it again, or discard them: "+list+" --state parked")
		case h.Parked > 0:
			d.warn(fmt.Sprintf("handler %s has %d parked for another attempt, and %d held", h.Handler, h.Parked, h.Held), "see why: "+list+" --state parked")
		}
	}
	return "no message is parked or dead"
}

func (d *doctor) checkSlots(status Status) string {
	const tooMuch = 1 << 30
	for _, s := range status.Slots {
		// A slot's name has only letters, digits and underscores.
		drop := fmt.Sprintf("if nothing needs it: SELECT pg_drop_replication_slot('%s'); for Debezium's: tailrace debezium disable", s.Name)
		retains := fmt.Sprintf("slot %s retains %s of WAL", s.Name, text.Bytes(s.RetainedBytes))
		switch {
		case s.WALStatus == "lost":
			d.problem(fmt.Sprintf("slot %s has lost WAL that its reader needs", s.Name), drop)
		case s.RetainedBytes >= tooMuch:
			d.problem(retains+", and can fill the disk", "set max_slot_wal_keep_size, and see to its reader; "+drop)
		case !s.Active:
			d.warn(retains+", and nothing reads it", "start its reader; "+drop)
		}
	}
	return "no replication slot is idle or far behind"
}
