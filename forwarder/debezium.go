package forwarder

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
)

const (
	// maxRanges bounds the memory of one tally. A run of numbers with no gap is one
	// range for each batch, so this is seldom reached.
	maxRanges = 250_000
	// confirmTimeout is three of Kafka Connect's default periods between flushes.
	confirmTimeout = 3 * time.Minute
)

// serveDebezium is a term's work when the source is debezium. While the slot's
// stream lacks events, a forwarder that has a broker polls instead: that is how
// the events from before the slot are sent, and how a lost slot is outlived.
func (t *term) serveDebezium(ctx context.Context, relay *relay) {
	connector, err := t.inspectConnector(ctx, 0)
	if err != nil {
		t.end(err)
		return
	}
	if connector.Whole || t.publisher == nil {
		t.follow(ctx)
		return
	}
	var lookout sync.WaitGroup
	lookout.Go(func() { t.end(t.awaitConnector(ctx)) })
	t.forward(ctx, relay)
	lookout.Wait()
}

func (t *term) awaitConnector(ctx context.Context) error {
	for wait.Sleep(ctx, t.followPause()) {
		connector, err := t.inspectConnector(ctx, 0)
		if err != nil {
			return err
		}
		if connector.Whole {
			return errStartOver
		}
	}
	return nil
}

// follow moves events to history behind the connector, until the term ends.
func (t *term) follow(ctx context.Context) {
	f := &follower{term: t, useful: time.Now()}
	t.releaser.pace.blind.Store(true)
	for ctx.Err() == nil {
		if err := f.pass(ctx); err != nil {
			t.end(err)
		}
		wait.Sleep(ctx, t.followPause())
	}
}

// followPause delays no delivery, only the move.
func (t *term) followPause() time.Duration { return 5 * t.cfg.Forwarder.PollInterval }

// follower tallies the events that it can see, then notes where the log ends, and
// moves those events once the slot has confirmed that position.
//
// Invariant: it moves only what it saw committed before the position. Numbers say
// nothing of the order of commits, so a gap in the tally is never moved.
type follower struct {
	term     *term
	batches  [][]store.Range
	position store.LogPosition
	tallied  time.Time
	extended time.Time
	useful   time.Time // when there was last a slot to follow
}

func (f *follower) pass(ctx context.Context) error {
	var waited time.Duration
	if len(f.batches) > 0 {
		waited = time.Since(f.tallied)
	}
	connector, err := f.term.inspectConnector(ctx, waited)
	switch {
	case err != nil:
		return err
	case !connector.Whole && f.term.publisher != nil:
		return errStartOver
	case !connector.Whole && time.Since(f.useful) > f.term.cfg.Forwarder.LeaseTTL:
		return errStandAside
	case !connector.Whole:
		return nil // operators can read the trouble meanwhile
	}
	f.useful = time.Now()
	if time.Since(f.extended) > f.term.opts.sweepEvery {
		f.term.extendHistory(ctx)
		f.extended = time.Now()
	}
	for ; len(f.batches) > 0; f.batches = f.batches[1:] {
		confirmed, err := f.term.store.Outbox.MoveConfirmed(ctx, f.term.fence, f.batches[0], f.position, !f.term.cfg.Retention.OmitPayloads)
		if err != nil || !confirmed {
			return err
		}
	}
	return f.tally(ctx)
}

// tally reads the outbox from its start, a batch at a time.
func (f *follower) tally(ctx context.Context) (err error) {
	limits := f.term.cfg.Forwarder
	for after, ranges, more := int64(0), 0, true; more && ranges < maxRanges; {
		events, err := f.term.store.Outbox.CommittedAfter(ctx, after, limits.BatchSize)
		if err != nil {
			return err
		}
		if more = len(events) == limits.BatchSize; more {
			after = events[len(events)-1].Seq
		}
		for len(events) > 0 {
			var batch []store.Range
			batch, events = cutBatch(events, limits.BatchBytes)
			f.batches, ranges = append(f.batches, batch), ranges+len(batch)
		}
	}
	if len(f.batches) > 0 {
		f.tallied = time.Now()
		f.position, err = f.term.store.Replication.LogEnd(ctx)
	}
	return err
}

// cutBatch takes events until their payloads reach maxBytes.
func cutBatch(events []store.Committed, maxBytes int) (batch []store.Range, rest []store.Committed) {
	for size := 0; len(events) > 0 && size < maxBytes; events = events[1:] {
		seq := events[0].Seq
		if last := len(batch) - 1; last >= 0 && batch[last].Hi == seq-1 {
			batch[last].Hi = seq
		} else {
			batch = append(batch, store.Range{Lo: seq, Hi: seq})
		}
		size += events[0].PayloadBytes
	}
	return batch, events
}

// inspectConnector looks at the slot, and tells operators what is wrong with it.
func (t *term) inspectConnector(ctx context.Context, waited time.Duration) (store.Connector, error) {
	c, err := t.store.Debezium.Connector(ctx)
	if err == nil && c.Slot != "" && !c.Whole && !c.Lost {
		err = t.store.Debezium.MarkLost(ctx)
	}
	if err != nil {
		return c, err
	}
	trouble := connectorTrouble(c, waited)
	switch {
	case c.Whole:
	case t.publisher != nil:
		trouble += "; polling meanwhile"
	default:
		trouble += "; events wait, as this forwarder has no TAILRACE_KAFKA_BROKERS to send them to"
	}
	if trouble != t.report().SourceTrouble {
		if trouble == "" {
			t.cfg.Logger.Info("following Debezium", "slot", c.Slot)
		} else {
			t.cfg.Logger.Warn("Debezium is not sending", "reason", trouble)
		}
	}
	t.reportTrouble(trouble)
	return c, nil
}

func connectorTrouble(c store.Connector, waited time.Duration) string {
	switch {
	case c.Slot == "":
		return `Debezium is not enabled: run "tailrace debezium enable"`
	case !c.Whole:
		return fmt.Sprintf(`slot %s was lost, or its publication changed: run "tailrace debezium enable" with a new TAILRACE_DEBEZIUM_SLOT`, c.Slot)
	case !c.Active:
		return fmt.Sprintf(`no connector reads slot %s: give Kafka Connect the output of "tailrace debezium config", or restart its task`, c.Slot)
	case waited > confirmTimeout:
		return fmt.Sprintf("slot %s has not confirmed events from over %s ago: see the connector's status and log", c.Slot, confirmTimeout)
	}
	return ""
}
