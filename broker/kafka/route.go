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
	leaders []string // by partition; "" where there is no leader
	fetched time.Time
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

func routeOf(metadata *sarama.MetadataResponse) (*route, error) {
	if len(metadata.Topics) != 1 {
		return nil, errors.New("the broker's metadata does not mention the topic")
	}
	topic := metadata.Topics[0]
	if topic.Err != sarama.ErrNoError {
		return nil, kafkaclient.Explain(topic.Err)
	}
	if len(topic.Partitions) == 0 {
		return nil, errors.New("the topic has no partitions yet")
	}
	// Partitions without a leader count too: a key's place depends on how many there are.
	r := &route{leaders: make([]string, len(topic.Partitions)), fetched: time.Now()}
	for _, p := range topic.Partitions {
		if p.ID < 0 || int(p.ID) >= len(r.leaders) {
			return nil, errors.New("the broker's metadata leaves out some of the topic's partitions")
		}
		if i := slices.IndexFunc(metadata.Brokers, func(n *sarama.Broker) bool { return n.ID() == p.Leader }); i >= 0 {
			r.leaders[p.ID] = metadata.Brokers[i].Addr()
		}
	}
	return r, nil
}

// metadata asks the known brokers in turn. The one that answers is asked first
// the next time, so that a silent one costs its timeout once.
func (b *Broker) metadata(ctx context.Context, topic string) (metadata *sarama.MetadataResponse, err error) {
	b.mu.Lock()
	known := b.known
	b.mu.Unlock()
	for _, address := range known {
		request := sarama.NewMetadataRequest(kafkaclient.Version, []string{topic})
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

// refusal reports whether the code is a verdict on the records themselves, which
// no retry can change. Every other code may pass, and is retried for ever.
//
// Some only look like one. INVALID_TIMESTAMP is about this machine's clock, and
// CORRUPT_MESSAGE about a checksum: it last meant a missing key in Kafka 2.3.
func refusal(code sarama.KError) bool {
	return code == sarama.ErrMessageSizeTooLarge || code == sarama.ErrMessageSetSizeTooLarge || code == sarama.ErrInvalidRecord
}
