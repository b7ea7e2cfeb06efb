package kafka

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/broker/kafkaclient"
	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
)

const (
	// leaveGrace is the time to save positions, commit offsets and leave the group on closing.
	leaveGrace = 2 * time.Second
	// restartPause lies between two sessions of one generation.
	restartPause = 50 * time.Millisecond
)

// Subscriber implements [broker.Broker]. The subscriber also works on a plain
// Watermill router.
func (b *Broker) Subscriber(s broker.Subscription) (message.Subscriber, error) {
	if s.Group == "" {
		return nil, errors.New("the subscription has no group: name one")
	}
	sub := &subscriber{broker: b, spec: s}
	sub.closed, sub.shut = context.WithCancel(context.Background())
	return sub, nil
}

type subscriber struct {
	broker  *Broker
	spec    broker.Subscription
	closed  context.Context
	shut    context.CancelFunc
	running sync.WaitGroup
}

func (s *subscriber) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	return consume.Subscribe(ctx, s, topic)
}

// Feed implements [consume.Source]. It connects to nothing before it returns, so a
// broker that is down cannot fail the router.
func (s *subscriber) Feed(ctx context.Context, topic string, to *consume.Scheduler) (<-chan struct{}, error) {
	ctx, cancel := context.WithCancel(ctx)
	unwatch := context.AfterFunc(s.closed, cancel)
	log := &readerLog{log: s.broker.log.With("group", s.spec.Group, "topic", topic)}
	stopped := make(chan struct{})
	s.running.Go(func() {
		defer close(stopped)
		defer cancel()
		defer unwatch()
		for ctx.Err() == nil {
			s.join(&member{broker: s.broker, spec: s.spec, topic: topic, life: ctx, scheduler: to, log: log})
		}
	})
	return stopped, nil
}

// join keeps m in its group until its life ends, or its database is in another era.
func (s *subscriber) join(m *member) {
	ctx, leave := context.WithCancel(m.life)
	defer leave()
	m.leave = leave
	sockets, closeSockets := wait.Linger(ctx, leaveGrace)
	defer closeSockets()
	cfg := s.saramaConfig(sockets)
	m.sockets = kafkaclient.TrackSockets(cfg)
	cfg.Consumer.Group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{byDatabase{sarama.NewBalanceStrategyRange(), m.log.log}}
	if m.scheduler.StoresPositions() {
		ledger := m.openLedger(ctx)
		if ledger == nil {
			return
		}
		m.closeLedger(ledger)
		m.serverEra, cfg.Consumer.Group.Member.UserData = ledger.Era.Server, kafkaclient.MemberData(ledger.Era.Server)
	}
	for ; ctx.Err() == nil; m.pace() {
		if err := m.consume(ctx, cfg); err != nil && ctx.Err() == nil {
			m.log.warn(err)
		}
	}
}

// consume connects, and takes part in the group's generations until ctx ends or one fails.
func (m *member) consume(ctx context.Context, cfg *sarama.Config) error {
	client, err := sarama.NewClient(m.broker.cfg.Brokers, cfg)
	if err != nil {
		return err
	}
	defer client.Close()
	group, err := sarama.NewConsumerGroupFromClient(m.spec.Group, groupClient{client})
	if err != nil {
		return err
	}
	var logging sync.WaitGroup
	logging.Go(func() {
		for err := range group.Errors() {
			if ctx.Err() == nil {
				m.log.warn(err)
			}
		}
	})
	defer logging.Wait()
	defer group.Close()
	for err == nil && ctx.Err() == nil {
		err = group.Consume(ctx, []string{m.topic}, m)
	}
	return err
}

// groupClient lets a group form while one of the topic's partitions has no leader, which
// sarama takes for a failure of the whole topic. watermill-kafka's subscriber makes its
// own client, and so cannot.
type groupClient struct{ sarama.Client }

func (c groupClient) RefreshMetadata(topics ...string) error {
	if err := c.Client.RefreshMetadata(topics...); !errors.Is(err, sarama.ErrLeaderNotAvailable) {
		return err
	}
	return nil
}

func (s *subscriber) Close() error {
	s.shut()
	s.running.Wait()
	return nil
}

func (s *subscriber) saramaConfig(life context.Context) *sarama.Config {
	cfg := s.broker.cfg
	c := s.broker.client.Config(life)
	c.Consumer.Group.Session.Timeout = cfg.SessionTimeout
	c.Consumer.Group.Heartbeat.Interval = cfg.SessionTimeout / 10
	c.Consumer.Group.Rebalance.Timeout = cfg.SessionTimeout
	c.Consumer.Group.Rebalance.Retry.Backoff = 250 * time.Millisecond
	// The answer to a join takes as long as the rebalance does.
	c.Net.ReadTimeout = cfg.SessionTimeout + cfg.Timeout
	return c
}

// member is one topic's member of a consumer group.
type member struct {
	broker    *Broker
	spec      broker.Subscription
	topic     string
	life      context.Context
	scheduler *consume.Scheduler
	log       *readerLog

	serverEra int64 // that of its database, as it has told the group
	leave     context.CancelFunc
	sockets   *kafkaclient.Sockets

	session sync.WaitGroup
	// Retries are paced here: sarama retries without a pause.
	lastTry    time.Time
	shortTries int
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

// Setup takes the claims away from sarama, whose own consumers bound their read-ahead
// by count and not by bytes, and end the whole session when one partition has no leader.
func (m *member) Setup(group sarama.ConsumerGroupSession) error {
	m.sockets.CloseSeed()
	assigned := group.Claims()[m.topic]
	committed, err := m.broker.client.Committed(group.Context(), m.spec.Group, m.topic, assigned)
	if err != nil {
		return err
	}
	clear(group.Claims())
	m.session.Go(func() { m.read(group, committed) })
	return nil
}

// read runs sessions until the generation ends.
func (m *member) read(group sarama.ConsumerGroupSession, committed map[int32]kafkaclient.Commit) {
	reached := map[int32]store.StoredPosition{}
	for ctx := group.Context(); ctx.Err() == nil; wait.Sleep(ctx, restartPause) {
		if !m.scheduler.StoresPositions() {
			s := newSession(m, group, committed)
			s.stored, s.reached = maps.Clone(reached), reached
			s.run()
			continue
		}
		ledger := m.openLedger(ctx)
		if ledger == nil {
			return
		}
		if ledger.Era.Server != m.serverEra {
			// Under its old name it could share partitions with the other members on this database.
			m.closeLedger(ledger)
			m.leave()
			return
		}
		s := newSession(m, group, committed)
		s.ledger, s.stored = ledger, ledger.Stored
		s.run()
		m.closeLedger(ledger)
	}
}

// openLedger waits for the database, and returns nil when ctx ends.
func (m *member) openLedger(ctx context.Context) *consume.Ledger {
	for failures := 1; ; failures++ {
		ledger, err := m.scheduler.OpenLedger(ctx, m.topic)
		if err == nil {
			return ledger
		}
		if failures == 3 {
			m.log.log.Warn("cannot read the handler's positions yet", "error", err)
		}
		if !wait.Sleep(ctx, wait.Backoff(50*time.Millisecond, time.Second, failures)) {
			return nil
		}
	}
}

// closeLedger leaves time for the commit to Kafka, and for the group's next generation.
func (m *member) closeLedger(ledger *consume.Ledger) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(m.life), min(leaveGrace*3/4, m.broker.cfg.SessionTimeout/4))
	defer cancel()
	ledger.Close(ctx)
}

func (m *member) Cleanup(sarama.ConsumerGroupSession) error {
	m.session.Wait()
	m.pace()
	return nil
}

// ConsumeClaim has nothing to do, since Setup leaves no claim.
func (*member) ConsumeClaim(group sarama.ConsumerGroupSession, _ sarama.ConsumerGroupClaim) error {
	<-group.Context().Done()
	return nil
}

// HasMembers reports whether any process is in a consumer group.
func (b *Broker) HasMembers(ctx context.Context, group string) (bool, error) {
	return b.client.HasMembers(ctx, group)
}
