package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tailrace-go/tailrace/broker/kafkaclient"
	"github.com/tailrace-go/tailrace/internal/store"
)

// lagDeadline is how long a status waits for Kafka, whose outage is just when a
// status is wanted.
const lagDeadline = 2 * time.Second

// Status reports how the outbox and the inbox are doing. All but the lag comes
// from one snapshot of the database, so it is true with no forwarder alive.
func (a *Admin) Status(ctx context.Context) (Status, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var s Status
	var addLag func(*Status)
	err := a.report(ctx, store.Timeout, func(dbCtx context.Context, r *store.Report) error {
		subscriptions, err := readSubscriptions(dbCtx, r)
		if err != nil {
			return err
		}
		addLag = a.askLag(ctx, subscriptions)
		return s.read(dbCtx, r)
	})
	if err != nil {
		return Status{}, err
	}
	addLag(&s)
	return s, nil
}

// subscription is one handler on one topic.
type subscription struct {
	Handler      string          `json:"handler"`
	HandlerID    int32           `json:"handler_id"`
	Group        string          `json:"group"`
	Topic        string          `json:"topic"`
	EventTypes   []string        `json:"event_types"`
	StartAt      time.Time       `json:"start_at"`
	StartOffsets map[int32]int64 `json:"start_offsets"`
	positions    []storedPosition
}

// askLag asks Kafka while the database works, and returns what waits for the answer.
func (a *Admin) askLag(ctx context.Context, subscriptions []subscription) func(*Status) {
	var readers []kafkaclient.Reader
	var groups []string
	var expired []Gap
	for _, s := range subscriptions {
		if s.Group != "" {
			reader := kafkaclient.Reader{Group: s.Group, Topic: s.Topic, Start: s.StartOffsets, Stored: map[int32]int64{}}
			for _, p := range s.positions {
				reader.Stored[p.Partition] = p.Offset
			}
			reader.Expired = func(partition int32, lost kafkaclient.Span) {
				expired = append(expired, Gap{Handler: s.Handler, Topic: s.Topic, Partition: partition, Cause: string(store.GapExpired), From: lost.First, To: lost.End})
			}
			readers, groups = append(readers, reader), append(groups, s.Group)
		}
	}
	if a.kafka == nil || len(readers) == 0 {
		return func(*Status) {}
	}
	var lag map[string]int64
	var members map[string]kafkaclient.Members
	var trouble string
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		ctx, cancel := context.WithTimeout(ctx, lagDeadline)
		defer cancel()
		var err error
		if lag, err = a.kafka.Lag(ctx, readers); err != nil && ctx.Err() != nil {
			trouble = "Kafka did not answer within " + lagDeadline.String()
		} else if err != nil {
			trouble = err.Error()
		} else {
			members, _ = a.kafka.Members(ctx, slices.Compact(groups)...) // it needs no more than the lag did
		}
	}()
	return func(s *Status) {
		<-answered
		slices.SortFunc(expired, func(a, b Gap) int {
			return cmp.Or(cmp.Compare(a.Handler, b.Handler), cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
		})
		s.BrokerTrouble, s.Gaps = trouble, append(s.Gaps, expired...)
		for i, h := range s.Handlers {
			if n, known := lag[h.ConsumerGroup]; known {
				s.Handlers[i].Lag = &n
			}
			if hosts := members[h.ConsumerGroup].Databases(); len(hosts) > 1 {
				s.SharedGroups = append(s.SharedGroups, SharedGroup{h.Handler, hosts})
			}
		}
	}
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
	if err := s.readRoutes(ctx, r); err != nil {
		return err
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
