package kafka

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/tailrace-go/tailrace/broker/kafkaclient"
)

// route is where a topic's partitions are.
type route struct {
	cluster string
	topicID string   // "" if the broker gives none
	leaders []string // by partition; "" where there is no leader
	// replicated is false for a partition whose followers are all out of sync.
	replicated []bool
	fetched    time.Time
}

func (b *Broker) route(ctx context.Context, topic string) (*route, error) {
	b.mu.Lock()
	r := b.routes[topic]
	b.mu.Unlock()
	if r != nil && time.Since(r.fetched) < b.cfg.MetadataRefresh {
		return r, nil
	}
	metadata, err := b.metadata(ctx, topic)
	if err != nil {
		return nil, err
	}
	if r, err = routeOf(metadata); err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.routes[topic] = r
	return r, nil
}

// forgetRoute also has another broker asked for the next one. A broker that is cut
// off from its cluster goes on answering, with a route that has long changed.
func (b *Broker) forgetRoute(topic string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.routes, topic)
	b.known = slices.Concat(b.known[1:], b.known[:1])
}

func (b *Broker) dropRoute(topic string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.routes, topic)
}

func (b *Broker) dropRoutes() {
	b.mu.Lock()
	defer b.mu.Unlock()
	clear(b.routes)
}

func routeOf(metadata *sarama.MetadataResponse) (*route, error) {
	if len(metadata.Topics) != 1 {
		return nil, errors.New("the broker's metadata does not mention the topic")
	}
	return routeIn(metadata, metadata.Topics[0])
}

func routeIn(metadata *sarama.MetadataResponse, topic *sarama.TopicMetadata) (*route, error) {
	if topic.Err != sarama.ErrNoError {
		return nil, kafkaclient.Explain(topic.Err)
	}
	if len(topic.Partitions) == 0 {
		return nil, errors.New("the topic has no partitions yet")
	}
	// Partitions without a leader count too: a key's place depends on how many there are.
	r := &route{leaders: make([]string, len(topic.Partitions)), replicated: make([]bool, len(topic.Partitions)), fetched: time.Now()}
	if metadata.ClusterID != nil {
		r.cluster = *metadata.ClusterID
	}
	if topic.Uuid != (sarama.Uuid{}) {
		r.topicID = topic.Uuid.String()
	}
	for _, p := range topic.Partitions {
		if p.ID < 0 || int(p.ID) >= len(r.leaders) {
			return nil, errors.New("the broker's metadata leaves out some of the topic's partitions")
		}
		r.replicated[p.ID] = len(p.Isr) >= min(len(p.Replicas), 2)
		if i := slices.IndexFunc(metadata.Brokers, func(n *sarama.Broker) bool { return n.ID() == p.Leader }); i >= 0 {
			r.leaders[p.ID] = metadata.Brokers[i].Addr()
		}
	}
	return r, nil
}

// metadata asks the known brokers in turn. The one that answers is asked first
// the next time, so that a silent one costs its timeout once.
func (b *Broker) metadata(ctx context.Context, topics ...string) (metadata *sarama.MetadataResponse, err error) {
	b.mu.Lock()
	known := b.known
	b.mu.Unlock()
	for _, address := range known {
		request := sarama.NewMetadataRequest(kafkaclient.Version, topics)
		err = b.request(ctx, address, func(node *sarama.Broker) (err error) {
			metadata, err = node.GetMetadata(request)
			return err
		})
		if err == nil {
			b.remember(address, metadata.Brokers)
			return metadata, nil
		}
		if ctx.Err() != nil {
			break
		}
	}
	return nil, err
}

func (b *Broker) remember(answered string, nodes []*sarama.Broker) {
	all := slices.Clone(b.cfg.Brokers)
	for _, node := range nodes {
		all = append(all, node.Addr())
	}
	all = append(all, answered)
	slices.Sort(all)
	all = slices.Compact(all)
	first := slices.Index(all, answered)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.known = slices.Concat(all[first:], all[:first]) // a ring, so that each gets its turn
}
