package debezium

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
	"github.com/tailrace-go/tailrace/migrations"
)

// SQLSTATEs of making and dropping a slot.
const (
	duplicateObject = "42710"
	objectInUse     = "55006"
)

// Enable makes the connector's slot, waits until a forwarder has sent the events
// that precede it, and only then admits the connector. It may be called again.
// If it fails, or ctx ends first, it leaves no slot.
//
// From then on the forwarder and the connector may both send, or either alone.
// Each sends a key's events in order, from a point before which all have arrived,
// so the first arrivals are in order.
func Enable(ctx context.Context, s *store.Store, cfg config.Config) error {
	current, err := currentConnector(ctx, s)
	if err != nil {
		return err
	}
	slot := Slot(cfg)
	switch {
	case current.Whole && current.Slot == slot:
		return nil
	case current.Whole:
		return fmt.Errorf(`the connector is enabled on slot %s, not %s: set TAILRACE_DEBEZIUM_SLOT to that, or run "tailrace debezium disable" first`,
			current.Slot, slot)
	case current.Slot == slot:
		// After a failover or a restore they can lie ahead of this server's log.
		return fmt.Errorf("slot %s was lost or its publication changed, and the offsets that Kafka Connect keeps under that name "+
			"could make a connector skip events: delete the old connector, and set TAILRACE_DEBEZIUM_SLOT to a new name", slot)
	}
	capture, err := s.Replication.Capture(ctx, string(config.SourceDebezium))
	if err != nil {
		return err
	}
	if err := capture.Check("TAILRACE_DATABASE_URL"); err != nil {
		return err
	}
	if strings.Contains(capture.SyncStandbys, "*") {
		return errors.New("synchronous_standby_names has a *, so PostgreSQL would take the connector for a standby: list the standbys by name")
	}
	rewinds, err := s.Debezium.Rewinds(ctx)
	if err != nil {
		return err
	}
	revision, err := s.Debezium.PublicationRevision(ctx)
	if err != nil {
		return err
	}
	if revision == "" {
		return fmt.Errorf(`publication %s does not name the outbox's table: drop it, and run "tailrace migrate"`, capture.Publication)
	}
	if ahead, err := s.Debezium.OffsetsMayLieAhead(ctx, slot); err != nil {
		return err
	} else if ahead {
		return fmt.Errorf("slot %s was once lost or on another server, and the offsets that Kafka Connect keeps under that name "+
			"could make a connector skip events: set TAILRACE_DEBEZIUM_SLOT to a new name", slot)
	}
	if current.Slot != "" {
		if err := s.Debezium.NoteEnd(ctx); err != nil {
			return err
		}
		if err := dropSlot(ctx, s, current.Slot, capture.Role); err != nil {
			return err
		}
	}
	if err := createSlot(ctx, s, slot, capture.Role); err != nil {
		return err
	}
	if err = s.Debezium.Prime(ctx, slot, capture.Publication); err == nil {
		err = awaitEarlier(ctx, s, cfg)
	}
	if err == nil {
		err = s.Debezium.Enable(ctx, slot, revision, rewinds)
	}
	if err != nil {
		return errors.Join(err, s.Replication.DropSlot(context.WithoutCancel(ctx), slot))
	}
	return nil
}

// Disable drops the connector's slot, which frees the WAL that it retains. Events
// that the slot has not confirmed are still in the outbox, for a forwarder to send.
func Disable(ctx context.Context, s *store.Store, cfg config.Config) error {
	current, err := currentConnector(ctx, s)
	if err != nil {
		return err
	}
	capture, err := s.Replication.Capture(ctx, string(config.SourceDebezium))
	if err != nil {
		return err
	}
	if err := s.Debezium.NoteEnd(ctx); err != nil {
		return err
	}
	// With none enabled, an Enable that was killed may have left its slot.
	if err := dropSlot(ctx, s, cmp.Or(current.Slot, Slot(cfg)), capture.Role); err != nil {
		return err
	}
	return s.Debezium.Disable(ctx)
}

// Audit records that actor has enabled or disabled the connector. It stands apart
// from both, since a slot's changes take part in no transaction.
func Audit(ctx context.Context, s *store.Store, cfg config.Config, action, actor, reason string) error {
	_, err := s.Audit.Change(ctx, func(context.Context, store.Tx) (store.AuditEntry, error) {
		return store.AuditEntry{Actor: actor, Action: action, Target: "slot=" + Slot(cfg), Reason: reason, Changed: 1}, nil
	})
	if err != nil {
		return fmt.Errorf("%s is done, but is not in the audit log: %w", action, err)
	}
	return nil
}

func currentConnector(ctx context.Context, s *store.Store) (store.Connector, error) {
	if err := migrations.CheckStore(ctx, s); err != nil {
		return store.Connector{}, err
	}
	return s.Debezium.Connector(ctx)
}

func createSlot(ctx context.Context, s *store.Store, slot, role string) error {
	err := s.Replication.CreateSlot(ctx, slot)
	switch {
	case err == nil:
		return nil
	case store.SQLState(err) == duplicateObject:
		return fmt.Errorf("the server already has a slot %s: set TAILRACE_DEBEZIUM_SLOT to another name, "+
			`or, if an interrupted enable left it, run "tailrace debezium disable"`, slot)
	case ctx.Err() != nil:
		return fmt.Errorf("make slot %s: %w: it waits for every open transaction that has written: "+
			"find them by backend_xid in pg_stat_activity", slot, ctx.Err())
	}
	return store.ExplainSlot(fmt.Errorf("make slot %s: %w", slot, err), role)
}

func dropSlot(ctx context.Context, s *store.Store, slot, role string) error {
	err := s.Replication.DropSlot(ctx, slot)
	switch {
	case err == nil:
		return nil
	case store.SQLState(err) == objectInUse:
		return fmt.Errorf("a connector still reads slot %s: delete it from Kafka Connect first", slot)
	}
	return store.ExplainSlot(fmt.Errorf("drop slot %s: %w", slot, err), role)
}

// awaitEarlier returns once no event from before the slot can be in the outbox. A
// commit can precede the slot and not be visible yet, while it waits for a standby.
func awaitEarlier(ctx context.Context, s *store.Store, cfg config.Config) error {
	mark, err := s.Outbox.Mark(ctx)
	if err != nil {
		return err
	}
	var last store.Earlier
	for more := true; more; more = wait.Sleep(ctx, cfg.Forwarder.PollInterval) {
		// A count that the deadline cut off would hide what was being waited for.
		earlier, err := s.Outbox.EarlierThan(context.WithoutCancel(ctx), mark)
		switch {
		case err != nil:
			return err
		case earlier.Failed > 0:
			return fmt.Errorf(`%d failed events precede the slot, and Debezium would pass them: replay or discard them (see "tailrace status")`,
				earlier.Failed)
		case earlier.Unsent == 0 && !earlier.Open:
			return nil
		}
		last = earlier
	}
	if last.Unsent == 0 {
		return fmt.Errorf("%w: a transaction that began before the slot was ready is still open: find it by backend_xid in pg_stat_activity", ctx.Err())
	}
	return fmt.Errorf(`%w: %d unsent events precede the slot, and Debezium would pass them: `+
		`keep a forwarder running that has TAILRACE_KAFKA_BROKERS (see "tailrace status"), and try again`, ctx.Err(), last.Unsent)
}
