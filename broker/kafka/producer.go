package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/internal/ledger"
	"github.com/tailrace-go/tailrace/internal/store"
)

// maxEpochStep is the most by which a term's epoch exceeds the last. The step is
// random so that two copies of one database seldom write under the same epoch,
// where the broker would take the batches of one for repeats of the other's.
const maxEpochStep = 64

// fallbackAfter is how long a broker that is up may fail a request that only prevents
// repeats. Events are then sent without.
const fallbackAfter = 10 * time.Second

// anonymous is the producer of a batch that the broker does not check for repeats.
var anonymous = store.Producer{ID: -1, Epoch: -1}

// producer is the broker's side of one forwarder's term.
//
// Invariant: its id and epoch are stored under the lease's fence before a batch
// carries them. So the next term's epoch is higher, and a deposed one gets none.
type producer struct {
	broker *Broker
	ledger *ledger.Ledger

	identifying sync.Mutex     // held across the requests that get an identity
	identity    store.Producer // anonymous until then
	failing     streak         // of requests for an id
	retryAt     time.Time      // when to ask them again

	placing  sync.Mutex // held across the writes of placements
	loading  sync.Mutex // held across the read of the stored topics
	isLoaded bool

	mu       sync.Mutex
	topics   map[string]*topicWriter
	unplaced map[string]store.Placement
	blind    map[string]error // why a topic's tail cannot be read
}

// StartTerm is called by a forwarder when it becomes active, so that topics which
// gain partitions are noticed before anything is sent. It is not part of the public API.
func (b *Broker) StartTerm(ctx context.Context) {
	if send := ledger.From(ctx); send != nil {
		b.producerFor(send.Ledger)
	}
}

func (b *Broker) producerFor(l *ledger.Ledger) *producer {
	if known, ok := l.State.Load(b); ok {
		return known.(*producer)
	}
	p := &producer{
		broker: b, ledger: l, identity: anonymous,
		topics: map[string]*topicWriter{}, unplaced: map[string]store.Placement{}, blind: map[string]error{},
	}
	known, raced := l.State.LoadOrStore(b, p)
	if !raced {
		b.dropRoutes() // a tail is trusted by the number of replicas in sync now
		l.Go(p.watchGrowth)
	}
	return known.(*producer)
}

func (p *producer) publish(ctx context.Context, send *ledger.Send, topic string, route *route, records []*broker.Record) error {
	if err := p.load(ctx); err != nil {
		return err
	}
	w := p.topic(topic)
	if err := w.lock(ctx); err != nil {
		return err
	}
	defer w.unlock()
	if err := w.checkPlacement(ctx, route); err != nil {
		return err
	}
	w.checkUnused(ctx, route)
	err := w.write(ctx, route, records)
	w.moved = send.Moved
	send.Progress.Store(w.progress())
	return err
}

// load reads what earlier terms have stored, once.
func (p *producer) load(ctx context.Context) error {
	p.loading.Lock()
	defer p.loading.Unlock()
	if p.isLoaded {
		return nil
	}
	rows, err := p.ledger.Store.Topics.All(ctx)
	if err != nil {
		return fmt.Errorf("read the topics' placements: %w", err)
	}
	for _, row := range rows {
		p.topic(row.Topic).restore(row)
	}
	p.isLoaded = true
	return nil
}

func (p *producer) topic(name string) *topicWriter {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.topics[name] == nil {
		p.topics[name] = newTopicWriter(p.broker, p, name)
	}
	return p.topics[name]
}

// savePlacement stores it along with those that other topics wait to store, so a
// first drain of many topics takes few commits.
func (p *producer) savePlacement(ctx context.Context, placement store.Placement) error {
	p.mu.Lock()
	p.unplaced[placement.Topic] = placement
	p.mu.Unlock()

	p.placing.Lock()
	defer p.placing.Unlock()
	p.mu.Lock()
	_, needed := p.unplaced[placement.Topic]
	all := slices.Collect(maps.Values(p.unplaced))
	p.mu.Unlock()
	if !needed {
		return nil
	}
	err := p.ledger.Store.Topics.Place(ctx, p.ledger.Fence, all...)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		delete(p.unplaced, placement.Topic)
		return fmt.Errorf("store the topic's placement: %w", err)
	}
	for _, saved := range all {
		delete(p.unplaced, saved.Topic)
	}
	return nil
}

// identify returns the term's identity, and a new one if that is the one which is spent.
func (p *producer) identify(ctx context.Context, route *route, address string, spent spentIdentity) (store.Producer, error) {
	p.identifying.Lock()
	defer p.identifying.Unlock()
	isSpent := spent.why != nil && spent.producer == p.identity
	if p.identity != anonymous && !isSpent || p.identity == anonymous && time.Now().Before(p.retryAt) {
		return p.identity, nil
	}
	if p.retryAt.IsZero() && (!isSpent || !spent.needsNewID) {
		next, ok, err := p.ledger.Store.Producers.Advance(ctx, p.ledger.Fence, route.cluster, 1+rand.IntN(maxEpochStep))
		if err != nil {
			return anonymous, fmt.Errorf("take the producer's next epoch: %w", err)
		}
		if ok {
			p.identity = next
			return next, nil
		}
	}
	return p.replaceID(ctx, route.cluster, address)
}

// replaceID asks the brokers for a producer id. If they will not give one, or fail to
// for long, events go without: to send twice is better than not to send.
func (p *producer) replaceID(ctx context.Context, cluster, address string) (store.Producer, error) {
	var answer *sarama.InitProducerIDResponse
	began := time.Now()
	err := p.broker.request(ctx, address, func(node *sarama.Broker) (err error) {
		answer, err = node.InitProducerID(&sarama.InitProducerIDRequest{Version: 1, TransactionTimeout: time.Minute})
		return err
	})
	// sarama does not look at the code, and a broker that is starting answers with an id of -1.
	if err == nil && (answer.Err != sarama.ErrNoError || answer.ProducerID < 0) {
		err = answer.Err
	}
	if err == nil {
		fresh := store.Producer{ID: answer.ProducerID, Epoch: answer.ProducerEpoch}
		if err := p.ledger.Store.Producers.Replace(ctx, p.ledger.Fence, cluster, fresh); err != nil {
			return anonymous, fmt.Errorf("store the producer id: %w", err)
		}
		p.identity, p.failing, p.retryAt = fresh, streak{}, time.Time{}
		p.ledger.ReportRepeats("producer", "")
		return fresh, nil
	}
	reason := "Kafka gives no producer id: " + err.Error()
	switch {
	case errors.Is(err, sarama.ErrClusterAuthorizationFailed):
		reason += ": grant this client IdempotentWrite on the cluster"
	case errors.Is(err, sarama.ErrUnsupportedVersion):
	case answer == nil && (!hungUp(err) || !p.broker.answers(ctx, address)), p.failing.extend(began) < fallbackAfter:
		return anonymous, fmt.Errorf("get a producer id: %w", err)
	}
	// A deposed term comes here when it is refused, and must not go on unfenced.
	if err := p.ledger.Store.Lease.Check(ctx, p.ledger.Fence); err != nil {
		return anonymous, err
	}
	p.identity, p.retryAt = anonymous, time.Now().Add(p.broker.cfg.MetadataRefresh)
	p.ledger.ReportRepeats("producer", reason)
	return anonymous, nil
}

// reportBlind tells operators that a topic's tail cannot be read, or with nil that it can.
func (p *producer) reportBlind(topic string, why error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if why == nil && p.blind[topic] == nil {
		return
	}
	if p.blind[topic] = why; why == nil {
		delete(p.blind, topic)
	}
	reason := ""
	if len(p.blind) > 0 {
		first, others := slices.Min(slices.Collect(maps.Keys(p.blind))), ""
		if len(p.blind) > 1 {
			others = fmt.Sprintf(" and %d more", len(p.blind)-1)
		}
		reason = fmt.Sprintf("the forwarder cannot read back topic %s%s after a takeover: %v", first, others, p.blind[first])
	}
	p.ledger.ReportRepeats("tail", reason)
}

// streak is failures that follow each other as closely as a paused topic is tried.
type streak struct{ first, last time.Time }

// extend counts one more failed attempt, and returns how long they have lasted.
func (s *streak) extend(began time.Time) time.Duration {
	if began.Sub(s.last) > 5*time.Second {
		s.first = began
	}
	s.last = time.Now()
	return s.last.Sub(s.first)
}
