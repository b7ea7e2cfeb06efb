package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
)

// Status reports how the outbox and the inbox are doing. All but the lag comes
// from one snapshot of the database, so it is true with no forwarder alive.
func (a *Admin) Status(ctx context.Context) (Status, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var s Status
	var fromBroker func() brokerView
	err := a.report(ctx, store.Timeout, func(dbCtx context.Context, r *store.Report) error {
		subscriptions, err := readSubscriptions(dbCtx, r)
		if err != nil {
			return err
		}
		fromBroker = a.askBroker(ctx, subscriptions)
		return s.read(dbCtx, r)
	})
	if err != nil {
		return Status{}, err
	}
	s.addBroker(fromBroker())
	s.Verdict = s.Judge()
	return s, nil
}

func (s *Status) read(ctx context.Context, r *store.Report) error {
	lease, err := readLease(ctx, r)
	if err != nil {
		return err
	}
	s.At, s.Forwarder = lease.At, lease.ForwarderStatus
	if s.Handlers, err = store.Rows[HandlerStatus](ctx, r, store.HandlerBacklog()); err != nil {
		return err
	}
	blocks, err := readBlocks(ctx, r)
	if err != nil {
		return err
	}
	for i, h := range s.Handlers {
		s.Handlers[i].Blocks = blocks[h.Handler]
		s.Parked, s.Held, s.Dead = s.Parked+h.Parked, s.Held+h.Held, s.Dead+h.Dead
	}
	for _, read := range []func(context.Context, *store.Report) error{
		s.readInstances,
		s.readRoutes,
		s.readCleanup,
		s.readScheduled,
		s.readAdopted,
	} {
		if err := read(ctx, r); err != nil {
			return err
		}
	}
	if s.Gaps, err = store.Rows[Gap](ctx, r, store.OpenGaps()); err != nil {
		return err
	}
	if s.Slots, err = store.Rows[SlotStatus](ctx, r, store.ReplicationSlots()); err != nil {
		return err
	}
	if s.GrownTopics, err = store.Rows[GrownTopic](ctx, r, store.GrownTopics()); err != nil {
		return err
	}
	return s.readTopics(ctx, r, lease.Paused)
}

func (s *Status) readCleanup(ctx context.Context, r *store.Report) (err error) {
	s.Cleanup, err = store.Row[CleanupStatus](ctx, r, store.CleanupFailure())
	return err
}

// lease is the lease's row, with the reason for each paused topic.
type lease struct {
	ForwarderStatus
	At     time.Time
	Paused map[string]string
}

// readLease drops the troubles of a holder that is gone, which nobody updates.
func readLease(ctx context.Context, r *store.Report) (lease, error) {
	l, err := store.Row[lease](ctx, r, store.LeaseState())
	if !l.Active {
		l.SourceTrouble, l.Paused, l.Repeats = "", nil, nil
	}
	return l, err
}

func (s *Status) readTopics(ctx context.Context, r *store.Report, paused map[string]string) error {
	recent, err := s.readThroughput(ctx, r)
	if err != nil {
		return err
	}
	failed, err := store.Row[struct{ Keys, Places []string }](ctx, r, store.FailedKeys())
	if err != nil {
		return err
	}
	backlog, err := store.Rows[TopicStatus](ctx, r, store.Backlog(failed.Keys, failed.Places))
	if err != nil {
		return err
	}
	topics := map[string]TopicStatus{}
	for _, t := range backlog {
		topics[t.Topic] = t
		s.Unsent, s.Failed = s.Unsent+t.Unsent, s.Failed+t.Failed
		s.OldestUnsentAge = max(s.OldestUnsentAge, t.OldestUnsentAge)
	}
	for _, flow := range recent {
		t := topics[flow.Topic]
		t.Topic, t.Rate, t.LatencyP50, t.LatencyP99 = flow.Topic, flow.Rate, flow.LatencyP50, flow.LatencyP99
		topics[t.Topic] = t
		s.Rate += t.Rate
	}
	for name, reason := range paused {
		t := topics[name]
		t.Topic, t.Paused = name, reason
		topics[name] = t
	}
	s.Topics = slices.AppendSeq([]TopicStatus{}, maps.Values(topics))
	slices.SortFunc(s.Topics, func(a, b TopicStatus) int { return cmp.Compare(a.Topic, b.Topic) })
	return nil
}

func (s *Status) readThroughput(ctx context.Context, r *store.Report) ([]TopicStatus, error) {
	tail, err := store.Row[struct {
		FirstPage int64 `json:"first_page"`
	}](ctx, r, store.HistoryTail())
	if err != nil {
		return nil, err
	}
	window, err := store.Row[struct{ Seconds float64 }](ctx, r, store.RateWindow(tail.FirstPage))
	if err != nil {
		return nil, err
	}
	s.RateWindow = Seconds(window.Seconds)
	return store.Rows[TopicStatus](ctx, r, store.Throughput(tail.FirstPage, window.Seconds))
}
