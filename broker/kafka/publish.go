package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"syscall"
	"time"

	"github.com/IBM/sarama"
	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/internal/ledger"
)

const (
	// maxRequestBytes is under Kafka's default max.message.bytes, and under the size
	// at which Azure Event Hubs closes the connection. A larger record goes alone.
	maxRequestBytes = 1_000_000
	// minRequestBytes is as low as that limit falls for a broker that keeps hanging up.
	minRequestBytes = 32 << 10
)

// PublishBatch implements [broker.Publisher]. When a forwarder calls it, it stores
// no event twice, and keeps keys in order while a topic gains partitions. For any
// other caller it sends at least once, over all the partitions that there are.
//
// Invariant: a partition has one record batch in flight, and the next leaves
// only after its ack. A broker appends a batch whole or not at all, so no record
// can overtake another. sarama's own producers do not keep this under faults.
func (b *Broker) PublishBatch(ctx context.Context, topic string, records []*broker.Record) error {
	err := b.publish(ctx, topic, records)
	if err != nil {
		b.forgetRoute(topic)
	}
	return err
}

func (b *Broker) publish(ctx context.Context, topic string, records []*broker.Record) error {
	route, err := b.route(ctx, topic)
	if err != nil {
		return err
	}
	if send := ledger.From(ctx); send != nil {
		return b.producerFor(send.Ledger).publish(ctx, send, topic, route, records)
	}
	w := newTopicWriter(b, nil, topic)
	w.spreadOver(len(route.leaders))
	return w.write(ctx, route, records)
}

// write sends records to all of their partitions' leaders at once.
func (w *topicWriter) write(ctx context.Context, route *route, records []*broker.Record) error {
	queues, err := w.place(records)
	if err != nil {
		return err
	}
	byLeader := map[string][]*queue{}
	for _, q := range queues {
		byLeader[route.leaders[q.partition.id]] = append(byLeader[route.leaders[q.partition.id]], q)
	}
	var leaders errgroup.Group
	for address, led := range byLeader {
		leaders.Go(func() error { return w.writeTo(ctx, route, address, led) })
	}
	return leaders.Wait()
}

func (w *topicWriter) writeTo(ctx context.Context, route *route, address string, queues []*queue) error {
	if address == "" {
		return fmt.Errorf("partition %d has no leader", queues[0].partition.id)
	}
	if w.producer != nil {
		if err := w.skipStored(ctx, route, address, queues); err != nil {
			return err
		}
	}
	var requests errgroup.Group
	limit := w.requestLimit()
	for _, group := range pack(queues, limit) {
		requests.Go(func() error { return w.sendAll(ctx, address, group, limit) })
	}
	return requests.Wait()
}

// pack groups the queues so that a batch of each fits in one request. The groups
// are sent side by side, so a small limit costs no further round trip.
func pack(queues []*queue, limit int) (groups [][]*queue) {
	room := 0
	for _, q := range queues {
		size := batchBytes(q.waiting)
		if size > room {
			groups, room = append(groups, nil), limit
		}
		if len(groups) > 0 {
			groups[len(groups)-1], room = append(groups[len(groups)-1], q), room-size
		}
	}
	return groups
}

// sendAll sends what waits for some partitions of one leader, a batch for each
// in every request. A partition that meets an error drops out; the others go on.
func (w *topicWriter) sendAll(ctx context.Context, address string, queues []*queue, limit int) (trouble error) {
	for {
		var batches []*batch
		queues = slices.DeleteFunc(queues, func(q *queue) bool {
			records := q.next(limit)
			if len(records) > 0 {
				batches = append(batches, q.partition.newBatch(records))
			}
			return len(records) == 0
		})
		if len(queues) == 0 {
			return trouble
		}
		response, err := w.produce(ctx, address, batches...)
		if err != nil {
			for i, q := range queues {
				q.partition.unanswered(batches[i], err)
			}
			return err
		}
		for i, q := range queues {
			if err := w.applyAnswer(q, batches[i], response.GetBlock(w.name, q.partition.id)); err != nil {
				trouble, q.waiting = fmt.Errorf("partition %d: %w", q.partition.id, err), nil
			}
		}
	}
}

func (w *topicWriter) applyAnswer(q *queue, sent *batch, answer *sarama.ProduceResponseBlock) error {
	if answer != nil && refusal(answer.Err) {
		q.refused(len(sent.records), answer, w.broker.codec() == sarama.CompressionNone)
		return nil
	}
	if err := q.partition.answered(sent, answer); err != nil {
		return err
	}
	q.acked(len(sent.records), answer.Offset)
	return nil
}

func (w *topicWriter) produce(ctx context.Context, address string, batches ...*batch) (response *sarama.ProduceResponse, err error) {
	request := &sarama.ProduceRequest{
		Version:      8,
		RequiredAcks: sarama.WaitForAll,
		// Shorter than the socket's deadline, so that we hear the broker's reason.
		Timeout: int32(w.broker.cfg.Timeout.Milliseconds() * 4 / 5),
	}
	size := 0
	for _, b := range batches {
		request.AddBatch(w.name, b.partition, b.wire(w.broker.codec()))
		size += batchBytes(b.records)
	}
	err = w.broker.request(ctx, address, func(node *sarama.Broker) (err error) {
		response, err = node.Produce(request)
		return err
	})
	if w.noteRequest(size, err) {
		err = fmt.Errorf("%w: it keeps hanging up on requests of %d bytes, which may be over its socket.request.max.bytes", err, size)
	}
	return response, err
}

// noteRequest halves the size of requests when a broker keeps hanging up on large
// ones, which is the only way in which it can refuse them. It reports whether it did.
func (w *topicWriter) noteRequest(size int, err error) bool {
	const inARow = 3 // one or two are as likely a restart
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case err == nil && size >= w.hungUpOn:
		w.hangUps = 0
	case hungUp(err) && size > minRequestBytes:
		if w.hangUps, w.hungUpOn = w.hangUps+1, size; w.hangUps >= inARow {
			w.requestBytes, w.shrunkAt, w.hangUps = max(min(w.requestBytes, size/2), minRequestBytes), time.Now(), 0
			return true
		}
	}
	return false
}

func (w *topicWriter) requestLimit() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.shrunkAt) > 10*time.Minute { // the size may not have been the cause
		w.requestBytes = maxRequestBytes
	}
	return w.requestBytes
}

func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
