package kafka

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
)

// A long poll takes a connection. So the idle sessions have one between them for each
// broker, and its answer goes to each session that it has news for, as if it were the
// session's own. There is no separate wake-up that could be missed.

// idleAfter is how long a session has had no news before it shares a poll.
const idleAfter = time.Second

// fetch is what a session asks of one leader.
type fetch struct {
	topic  string
	places []place
}

// place is where a partition is read.
type place struct {
	partition, epoch, maxBytes int32
	offset                     int64
}

// hasNews reports whether the answer has records or trouble for f.
func (f fetch) hasNews(response *sarama.FetchResponse) bool {
	return slices.ContainsFunc(f.places, func(p place) bool {
		block := response.GetBlock(f.topic, p.partition)
		if block == nil {
			return response.ThrottleTime == 0
		}
		return block.Err != sarama.ErrNoError || len(block.RecordsSet) > 0 || block.Partial ||
			max(block.LastStableOffset, endOfEmptyBatches(block)) > p.offset
	})
}

func newFetchRequest(maxWait time.Duration) *sarama.FetchRequest {
	return &sarama.FetchRequest{
		Version: fetchVersion, MinBytes: 1, MaxWaitTime: int32(maxWait.Milliseconds()), Isolation: sarama.ReadCommitted, SessionEpoch: -1,
	}
}

func (b *Broker) longPoll() time.Duration { return min(longPoll, b.cfg.Timeout/4) }

func (b *Broker) sendFetch(ctx context.Context, address string, request *sarama.FetchRequest) (response *sarama.FetchResponse, err error) {
	err = b.request(ctx, address, func(node *sarama.Broker) (err error) {
		response, err = node.Fetch(request)
		return err
	})
	return response, err
}

// fetchOwn makes a request for f alone.
func (b *Broker) fetchOwn(ctx context.Context, address string, f fetch, maxWait time.Duration) (*sarama.FetchResponse, error) {
	request := newFetchRequest(maxWait)
	for _, p := range f.places {
		request.AddBlock(f.topic, p.partition, p.offset, p.maxBytes, p.epoch)
		request.MaxBytes = max(request.MaxBytes, 4*p.maxBytes)
	}
	return b.sendFetch(ctx, address, request)
}

// fetchShared waits for an answer with news for f. It returns none once stop is closed.
func (b *Broker) fetchShared(ctx context.Context, address string, f fetch, stop <-chan struct{}) (*sarama.FetchResponse, error) {
	w := &waiter{fetch: f, answered: make(chan struct{})}
	defer b.joinPoll(address, w)()
	for {
		if w.included.Load() {
			select {
			case <-w.answered:
				return w.response, w.err
			case <-stop:
				return nil, nil
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			}
		}
		// The request in flight began without it, and a record must not wait for the next.
		if response, err := b.fetchOwn(ctx, address, f, b.longPoll()); err != nil || f.hasNews(response) {
			return response, err
		}
		select {
		case <-stop:
			return nil, nil
		default:
		}
	}
}

// waiter is an idle session's fetch in a shared poll.
type waiter struct {
	fetch
	included atomic.Bool // every request from now on has it
	answered chan struct{}
	response *sarama.FetchResponse // others read it too
	err      error
}

type sharedPolls struct {
	mu        sync.Mutex
	byAddress map[string]*sharedPoll
}

type sharedPoll struct {
	waiters []*waiter // the oldest first
	cancel  context.CancelFunc
}

func (b *Broker) joinPoll(address string, w *waiter) (leave func()) {
	b.polls.mu.Lock()
	defer b.polls.mu.Unlock()
	poll := b.polls.byAddress[address]
	if poll != nil {
		poll.waiters = append(poll.waiters, w)
	} else {
		ctx, cancel := context.WithCancel(context.Background())
		poll = &sharedPoll{waiters: []*waiter{w}, cancel: cancel}
		b.polls.byAddress[address] = poll
		w.included.Store(true)
		go b.runPoll(ctx, address, poll)
	}
	return func() {
		b.polls.mu.Lock()
		defer b.polls.mu.Unlock()
		b.polls.remove(address, poll, w)
	}
}

// remove ends the poll with its last waiter. The caller holds mu.
func (s *sharedPolls) remove(address string, poll *sharedPoll, w *waiter) {
	poll.waiters = slices.DeleteFunc(poll.waiters, func(other *waiter) bool { return other == w })
	if len(poll.waiters) == 0 && s.byAddress[address] == poll {
		delete(s.byAddress, address)
		poll.cancel()
	}
}

func (b *Broker) runPoll(ctx context.Context, address string, poll *sharedPoll) {
	for {
		b.polls.mu.Lock()
		request, included := poll.nextRequest(b.longPoll())
		b.polls.mu.Unlock()
		if len(included) == 0 {
			return
		}
		response, err := b.sendFetch(ctx, address, request)
		for _, w := range included {
			if err != nil || w.hasNews(response) {
				w.response, w.err = response, err
				b.polls.mu.Lock()
				b.polls.remove(address, poll, w)
				b.polls.mu.Unlock()
				close(w.answered)
			}
		}
	}
}

// nextRequest asks for each partition once. So it leaves out a waiter that is at another
// place in it than an included one: with that answer it would skip records.
func (p *sharedPoll) nextRequest(maxWait time.Duration) (request *sarama.FetchRequest, included []*waiter) {
	request = newFetchRequest(maxWait)
	request.MaxBytes = 4 * firstFetchBytes
	type partition struct {
		topic string
		id    int32
	}
	asked := map[partition]place{}
	// Those that were included no longer poll for themselves, so they go first.
	for _, wasIncluded := range []bool{true, false} {
		for _, w := range p.waiters {
			if w.included.Load() != wasIncluded || slices.ContainsFunc(w.places, func(own place) bool {
				other, ok := asked[partition{w.topic, own.partition}]
				return ok && (other.offset != own.offset || other.epoch != own.epoch)
			}) {
				continue
			}
			for _, own := range w.places {
				asked[partition{w.topic, own.partition}] = own
			}
			w.included.Store(true)
			included = append(included, w)
		}
	}
	for at, place := range asked {
		request.AddBlock(at.topic, at.id, place.offset, min(place.maxBytes, firstFetchBytes), place.epoch)
	}
	return request, included
}
