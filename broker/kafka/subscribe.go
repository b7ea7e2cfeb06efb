package kafka

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	wkafka "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/broker/kafkaclient"
	"github.com/tailrace-go/tailrace/internal/wait"
)

const (
	// resendPause follows a nack, which under Tailrace's middleware means that
	// the database is away.
	resendPause = 500 * time.Millisecond
	// leaveGrace is the time to commit offsets and leave the group on closing.
	leaveGrace = 2 * time.Second
)

// Subscriber implements [broker.Broker]. The subscriber also works on a plain
// Watermill router.
func (b *Broker) Subscriber(s broker.Subscription) (message.Subscriber, error) {
	if s.Group == "" {
		return nil, errors.New("the subscription has no group: name one")
	}
	closed, shut := context.WithCancel(context.Background())
	return &subscriber{broker: b, spec: s, closed: closed, shut: shut}, nil
}

type subscriber struct {
	broker  *Broker
	spec    broker.Subscription
	closed  context.Context
	shut    context.CancelFunc
	running sync.WaitGroup
}

// Subscribe connects to nothing before it returns, so a broker that is down
// cannot fail the router.
func (s *subscriber) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	ctx, cancel := context.WithCancel(ctx)
	unwatch := context.AfterFunc(s.closed, cancel)
	sockets, closeSockets := wait.Linger(ctx, leaveGrace)
	release := func() { unwatch(); cancel(); closeSockets() }

	m := &member{broker: s.broker, spec: s.spec, topic: topic, life: ctx, out: make(chan *message.Message)}
	inner, err := wkafka.NewSubscriber(wkafka.SubscriberConfig{
		Brokers:               s.broker.cfg.Brokers,
		ConsumerGroup:         s.spec.Group,
		Unmarshaler:           unmarshaler{},
		OverwriteSaramaConfig: s.saramaConfig(sockets),
		NackResendSleep:       resendPause,
		Tracer:                m,
	}, &readerLog{log: s.broker.log.With("group", s.spec.Group, "topic", topic)})
	var delivered <-chan *message.Message
	if err == nil {
		delivered, err = inner.Subscribe(ctx, topic)
	}
	if err != nil {
		release()
		return nil, err
	}
	s.running.Go(func() {
		defer release()
		defer close(m.out)
		for msg := range delivered {
			m.relay(msg)
		}
	})
	return m.out, nil
}

func (s *subscriber) Close() error {
	s.shut()
	s.running.Wait()
	return nil
}

func (s *subscriber) saramaConfig(life context.Context) *sarama.Config {
	cfg := s.broker.cfg
	c := s.broker.client.Config(life)
	// From the newest, a group would skip what preceded it on any partition,
	// including one that is added later.
	c.Consumer.Offsets.Initial = sarama.OffsetOldest
	c.Consumer.IsolationLevel = sarama.ReadCommitted
	c.Consumer.Group.Session.Timeout = cfg.SessionTimeout
	c.Consumer.Group.Heartbeat.Interval = cfg.SessionTimeout / 10
	c.Consumer.Group.Rebalance.Timeout = cfg.SessionTimeout
	c.Consumer.Group.Rebalance.Retry.Backoff = 250 * time.Millisecond
	c.Consumer.Retry.Backoff = 250 * time.Millisecond
	// Heartbeats and commits can queue behind a fetch that waits this long.
	c.Consumer.MaxWaitTime = min(250*time.Millisecond, cfg.SessionTimeout/10)
	// The answer to a join takes as long as the rebalance does.
	c.Net.ReadTimeout = cfg.SessionTimeout + cfg.Timeout
	c.ChannelBufferSize = max(c.ChannelBufferSize, 2*s.spec.BatchSize)
	return c
}

// member is one topic's member of a consumer group. watermill-kafka runs it, and
// lets it see the group's sessions through the hook that it has for tracers.
type member struct {
	wkafka.SaramaTracer // the rest of the hook, which a group never calls
	broker              *Broker
	spec                broker.Subscription
	topic               string
	life                context.Context
	out                 chan *message.Message

	inner   sarama.ConsumerGroupHandler
	session atomic.Pointer[session]
	// start is where a handler that skips the past begins. Only Setup writes it.
	start      map[int32]int64
	startKnown atomic.Bool
	// Retries are paced here: watermill-kafka and sarama both retry without a pause.
	lastTry    time.Time
	shortTries int
}

// session is one generation of the group.
type session struct {
	sarama.ConsumerGroupSession
	// work is the context of its messages. It outlives the session for a while,
	// so that a rebalance lets quick handlers finish and does not wait for slow ones.
	work    context.Context
	endWork context.CancelFunc
	// passExpired runs [member.passExpired] once, and only when it is needed.
	passExpired func() map[int32]kafkaclient.Position
}

// WrapConsumerGroupHandler is called before each attempt to connect.
func (m *member) WrapConsumerGroupHandler(inner sarama.ConsumerGroupHandler) sarama.ConsumerGroupHandler {
	m.pace()
	m.inner = inner
	return m
}

func (m *member) pace() {
	most := min(3*time.Second, m.broker.cfg.SessionTimeout/4) // the group waits no longer for a rejoin
	if time.Since(m.lastTry) > 3*time.Second {
		m.shortTries = 0
	} else {
		m.shortTries++
		wait.Sleep(m.life, wait.Backoff(50*time.Millisecond, most, m.shortTries))
	}
	m.lastTry = time.Now()
}

func (m *member) Setup(s sarama.ConsumerGroupSession) (err error) {
	passExpired := sync.OnceValue(func() map[int32]kafkaclient.Position { return m.passExpired(s) })
	if m.spec.Start != nil && !m.startKnown.Load() {
		if m.start, err = m.broker.startOffsets(s.Context(), m.topic, m.spec.Start); err != nil {
			return err
		}
		m.startKnown.Store(true)
		passExpired() // or the start would step over them unseen
	}
	for partition, offset := range m.start {
		s.MarkOffset(m.topic, partition, offset, "") // it never moves an offset back
	}
	work, endWork := wait.Linger(s.Context(), m.broker.cfg.SessionTimeout/2)
	m.session.Store(&session{s, work, endWork, passExpired})
	return nil
}

func (m *member) Cleanup(sarama.ConsumerGroupSession) error {
	if s := m.session.Swap(nil); s != nil {
		s.endWork()
	}
	m.pace()
	return nil
}

func (m *member) ConsumeClaim(s sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	if claim.InitialOffset() == sarama.OffsetOldest {
		// The group has no offset, or one outside the log. sarama would keep one that is
		// past the end, commit nothing below it, and jump to it once the log had grown.
		first := m.session.Load().passExpired()[claim.Partition()].First
		s.ResetOffset(m.topic, claim.Partition(), first, "") // it never moves an offset on
		if _, skipsPast := m.start[claim.Partition()]; skipsPast {
			m.startKnown.Store(false)
			return nil // which ends the session, and the next finds the start again
		}
	}
	if m.spec.Concurrency > 1 || m.spec.BatchSize > 1 {
		m.spread(m.session.Load(), claim)
		return nil
	}
	return m.inner.ConsumeClaim(s, claim)
}

// passExpired moves the group past records that were deleted before it read them,
// and warns of those. Reading does not depend on it: sarama skips them too.
func (m *member) passExpired(s sarama.ConsumerGroupSession) map[int32]kafkaclient.Position {
	log := m.broker.log.With("group", m.spec.Group, "topic", m.topic)
	positions, err := m.broker.client.Positions(s.Context(), m.spec.Group, m.topic, s.Claims()[m.topic])
	if err != nil && s.Context().Err() == nil {
		log.Warn("cannot tell whether records expired unread", "error", err)
	}
	for partition, p := range positions {
		if p.Committed < p.First {
			log.Warn("Kafka deleted records before the handler read them; give the topic a longer retention",
				"partition", partition, "count", p.First-p.Committed)
			s.MarkOffset(m.topic, partition, p.First, "")
		}
	}
	return positions
}

// relay passes on a message of watermill-kafka's, which hands over one for each
// partition at a time, and again after every nack.
func (m *member) relay(msg *message.Message) {
	s := m.session.Load()
	if s == nil || s.Context().Err() != nil {
		// Its resend loop does not notice a rebalance. An ack ends the loop, and
		// commits nothing now that the session is over.
		msg.Ack()
		return
	}
	origin := broker.OriginOf(msg)
	origin.Topic = m.topic
	ctx, cancel := context.WithCancel(broker.WithOrigin(msg.Context(), origin))
	unwatch := context.AfterFunc(s.work, cancel)
	context.AfterFunc(ctx, func() { unwatch() })
	msg.SetContext(ctx)
	m.hand(msg)
}

func (m *member) hand(msg *message.Message) {
	select {
	case m.out <- msg:
	case <-m.life.Done():
	}
}
