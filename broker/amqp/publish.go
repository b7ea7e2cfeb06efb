package amqp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/internal/text"
)

// maxInFlight is the most messages that wait for their confirms together.
const maxInFlight = 2000

var (
	errUnroutable = errors.New("no queue is bound to the topic's exchange, so RabbitMQ would drop its events: " +
		"start a handler for the topic, or name a queue for it in TAILRACE_RABBITMQ_QUEUES")
	errNacked = errors.New("RabbitMQ did not take a message: a queue of the topic is full or has no leader")
)

// PublishBatch implements [broker.Publisher].
//
// Invariant: a key has one message in flight, and the next leaves only after its
// confirm. RabbitMQ judges each message alone: it can return or nack one and take
// the next, when a queue is bound or gets room between the two.
func (b *Broker) PublishBatch(ctx context.Context, topic string, records []*broker.Record) error {
	return b.PublishBatchFor(ctx, topic, nil, records)
}

// PublishBatchFor is [Broker.PublishBatch], once these groups have their queues too.
// It is for package forwarder, and not part of the public API.
func (b *Broker) PublishBatchFor(ctx context.Context, topic string, groups []string, records []*broker.Record) error {
	if err := checkTopic(topic); err != nil {
		return err
	}
	return b.withSender(ctx, func(s *sender) error {
		err := s.publish(topic, b.expected(topic), groups, records)
		if err != nil {
			delete(s.bound, topic) // they may have been deleted
		}
		if hasCode(err, amqp091.NotFound) {
			return fmt.Errorf("%w: %w", errUnroutable, err)
		}
		return err
	})
}

// sender is a link that publishes.
type sender struct {
	*link
	bound map[string][]string // by topic, the queues that it has bound

	channel *amqp091.Channel
	returns chan amqp091.Return
	closes  chan *amqp091.Error
}

// bindAll binds the queues that this process knows of, and those of groups elsewhere.
// Otherwise the first handler to bind would let events go, and the rest miss them.
func (s *sender) bindAll(topic string, own bindings, groups []string) error {
	if slices.ContainsFunc(own.queues, func(queue string) bool { return !slices.Contains(s.bound[topic], queue) }) {
		if err := s.bind(topic, own); err != nil {
			return err
		}
		s.bound[topic] = slices.Clone(own.queues)
	}
	for _, group := range groups {
		queue := queueName(group, topic)
		if slices.Contains(s.bound[topic], queue) {
			continue
		}
		err := s.bind(topic, bindings{queues: []string{queue}, turn: own.turn})
		// A user that may only write relies on the handler, which binds its queue as it makes it.
		if hasCode(err, amqp091.AccessRefused) && s.mayExist(queue) {
			err = nil
		}
		if err != nil {
			return fmt.Errorf("keep events for handler %s: %w: start it, or let this user bind its queue", group, err)
		}
		s.bound[topic] = append(s.bound[topic], queue)
	}
	return nil
}

// mayExist is true as well where the user may not even look.
func (s *sender) mayExist(queue string) bool {
	err := s.onChannel(func(ch *amqp091.Channel) error {
		_, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil)
		return err
	})
	return err == nil || hasCode(err, amqp091.AccessRefused)
}

func (s *sender) publish(topic string, own bindings, groups []string, records []*broker.Record) error {
	if err := s.bindAll(topic, own, groups); err != nil {
		return err
	}
	stopped := map[string]bool{} // keys with a refused record
	for _, wave := range waves(records) {
		wave = slices.DeleteFunc(wave, func(r *broker.Record) bool { return stopped[string(r.Key)] })
		for flight := range slices.Chunk(wave, maxInFlight) {
			if err := s.sendSorting(topic, flight); err != nil {
				return err
			}
		}
		for _, r := range wave {
			if r.Refused != nil && len(r.Key) > 0 {
				stopped[string(r.Key)] = true
			}
		}
	}
	return nil
}

// waves puts the nth record of each key in the nth wave, and those with no key
// in the first.
func waves(records []*broker.Record) (all [][]*broker.Record) {
	earlier := make(map[string]int, len(records))
	for _, r := range records {
		n := earlier[string(r.Key)]
		if len(r.Key) > 0 {
			earlier[string(r.Key)]++
		}
		if n == len(all) {
			all = append(all, nil)
		}
		all[n] = append(all[n], r)
	}
	return all
}

// sendSorting is send, but finds the record to blame when the broker refuses one.
// The broker does that by closing the channel, and does not say which it was.
func (s *sender) sendSorting(topic string, records []*broker.Record) error {
	err := s.send(topic, records)
	if !hasCode(err, amqp091.PreconditionFailed) {
		return err
	}
	suspects := slices.DeleteFunc(slices.Clone(records), func(r *broker.Record) bool { return r.Acked || r.Refused != nil })
	for i, r := range suspects {
		if err := s.send(topic, suspects[i:i+1]); hasCode(err, amqp091.PreconditionFailed) {
			r.Refused = err
			return s.sendSorting(topic, suspects[i+1:])
		} else if err != nil {
			return err
		}
	}
	return nil
}

// send publishes records together, and waits for the answer to each.
func (s *sender) send(topic string, records []*broker.Record) error {
	if err := s.open(); err != nil {
		return err
	}
	var broken error
	confirms := make([]*amqp091.DeferredConfirmation, len(records))
	s.socket.gather()
	for i, r := range records {
		var p amqp091.Publishing
		if p, r.Refused = marshal(r, s.conn.Config.FrameSize); r.Refused != nil {
			continue
		}
		const mandatory, immediate = true, false
		if confirms[i], broken = s.channel.PublishWithDeferredConfirm(topic, text.Identifier(string(r.Key)), mandatory, immediate, p); broken != nil {
			break
		}
		s.progress()
	}
	if err := s.socket.flush(); err != nil {
		s.cut(err) // or the confirms would be waited for
	}
	for _, confirm := range confirms {
		if confirm != nil {
			<-confirm.Done() // also when the channel closes
			s.progress()
		}
	}

	// A message that no queue took is confirmed too, after it has been returned.
	returned := map[string]bool{}
	for len(s.returns) > 0 {
		returned[(<-s.returns).MessageId] = true
	}
	var trouble error
	for i, r := range records {
		switch {
		case confirms[i] == nil:
		case returned[text.Identifier(r.ID)]:
			trouble = errUnroutable
		case confirms[i].Acked():
			r.Acked = true
		default:
			trouble = errNacked
		}
	}
	if trouble = cmp.Or(broken, trouble); trouble != nil && s.channel.IsClosed() {
		if reason := <-s.closes; reason != nil {
			return reason
		}
	}
	return trouble
}

func (s *sender) open() error {
	if s.channel != nil && !s.channel.IsClosed() {
		return nil
	}
	ch, err := s.conn.Channel()
	if err != nil {
		return err
	}
	if err := ch.Confirm(false); err != nil {
		s.cut(err)
		return err
	}
	s.channel, s.closes = ch, ch.NotifyClose(make(chan *amqp091.Error, 1))
	// The client drops a return that finds no room, and it would then count as sent.
	s.returns = ch.NotifyReturn(make(chan amqp091.Return, maxInFlight))
	return nil
}
