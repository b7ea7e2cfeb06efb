package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/internal/wait"
	"github.com/tailrace-go/tailrace/lab/servers"
)

const (
	// The faults of a round start within stagger, so that some overlap and some
	// strike a system that is at work or recovering.
	stagger = 4 * time.Second
	// The longest fault outlasts the lease and the sessions of consumers and brokers.
	shortestFault = time.Second
	longestFault  = 6 * time.Second
)

// fault is one way to break one thing. inject breaks it, calls hold, and fixes it.
type fault struct {
	name   string
	inject func(ctx context.Context, hold func()) error
}

func between(name string, begin, end func()) fault {
	return fault{name, func(_ context.Context, hold func()) error {
		begin()
		defer end()
		hold()
		return nil
	}}
}

func outage(name string, kill func(), start func(context.Context) error) fault {
	return fault{name, func(ctx context.Context, hold func()) error {
		kill()
		hold()
		return start(ctx)
	}}
}

func linkFaults(name string, link *servers.Proxy) []fault {
	return []fault{between(name+": silence", link.Silence, link.Heal), between(name+": reset", link.Refuse, link.Heal)}
}

func nodeFaults(n *node) []fault {
	return append(linkFaults(n.name+"'s link to PostgreSQL", n.link),
		fault{n.name + ": kill", n.kill},
		fault{n.name + ": stop", n.restart},
		between(n.name+": freeze", n.process.Freeze, n.process.Thaw))
}

func brokerFaults(id int, b *servers.KafkaNode) []fault {
	name := fmt.Sprint("broker ", id)
	return append(linkFaults(name+"'s link", b.Proxy()), outage(name+": kill", b.Kill, b.Start), between(name+": freeze", b.Freeze, b.Thaw))
}

func (r *rig) databaseFaults() []fault {
	return append(linkFaults("the writers' link to PostgreSQL", r.writersLink), r.outages()...)
}

// deck deals every kind of fault once before it deals any again.
type deck struct{ left []int }

func (d *deck) deal(dice *rand.Rand, faults []fault) fault { return faults[d.next(dice, len(faults))] }

func (d *deck) next(dice *rand.Rand, cards int) int {
	if len(d.left) == 0 {
		d.left = dice.Perm(cards)
	}
	next := d.left[0]
	d.left = d.left[1:]
	return next
}

// schedule draws the rounds. The seed fixes it, apart from which forwarder is active.
type schedule struct {
	dice                                  *rand.Rand
	forwarder, consumer, broker, database deck
	consuming, changes                    deck
	pauses                                pauser
	rounds, changed                       int
}

// next makes a round or a change, whichever is due, and waits for the recovery.
func (s *schedule) next(ctx context.Context, r *rig) error {
	if len(r.only) > 0 || s.changed < s.rounds*changesPerRound {
		return s.change(ctx, r)
	}
	s.rounds++
	if err := r.grow(ctx); err != nil {
		return err
	}
	if err := s.pauses.during(ctx, r, s.round); err != nil {
		return err
	}
	return r.recover(ctx)
}

// round injects five faults, and returns when all are fixed. Only one of them is
// a broker's, since Kafka promises to survive no more.
func (s *schedule) round(ctx context.Context, r *rig) error {
	active, err := r.activeForwarder(ctx)
	if err != nil {
		return err
	}
	id := s.dice.IntN(brokerCount)
	var round errgroup.Group
	for _, f := range []fault{
		s.forwarder.deal(s.dice, nodeFaults(active)),
		s.consumer.deal(s.dice, nodeFaults(r.consumers[s.dice.IntN(len(r.consumers))])),
		s.broker.deal(s.dice, brokerFaults(id, r.kafka.Node(id))),
		s.database.deal(s.dice, r.databaseFaults()),
		s.consuming.deal(s.dice, r.consuming.outages()),
	} {
		delay := time.Duration(s.dice.Int64N(int64(stagger)))
		length := shortestFault + time.Duration(s.dice.Int64N(int64(longestFault-shortestFault)))
		round.Go(func() error {
			if !wait.Sleep(ctx, delay) {
				return ctx.Err()
			}
			r.announce(fmt.Sprintf("%s for %.1fs", f.name, length.Seconds()))
			return f.inject(ctx, func() { wait.Sleep(ctx, length) })
		})
	}
	return round.Wait()
}
