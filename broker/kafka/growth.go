package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/tailrace-go/tailrace/broker/kafkaclient"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// More partitions move keys, and a consumer could then read a key's new event before
// its older ones. So keys stay where they are until every group has read all that
// they have there. A busy topic's groups never quite have: once they keep up, its
// sends are held for as long as they need to commit the rest.

const (
	// maxHold outlasts the five seconds between a Java consumer's commits.
	maxHold = 7 * time.Second
	// growthPoll is how often the groups' offsets, and an operator's word, are looked at.
	growthPoll = 250 * time.Millisecond
)

// errNotYet is the outcome of an attempt whose reason operators have been given.
var errNotYet = errors.New("the topic is not ready for its new partitions")

// watchGrowth looks for new partitions until the term ends.
func (p *producer) watchGrowth(ctx context.Context) {
	var switches sync.WaitGroup
	defer switches.Wait()
	var underWay sync.Map
	for ; ctx.Err() == nil; wait.Sleep(ctx, p.broker.cfg.MetadataRefresh) {
		grown, err := p.grownTopics(ctx)
		if err != nil && ctx.Err() == nil {
			p.broker.log.Debug("cannot look for new partitions", "error", err)
		}
		for _, w := range grown {
			if _, already := underWay.LoadOrStore(w, nil); !already {
				switches.Go(func() {
					defer underWay.Delete(w)
					(&growth{topic: w}).run(ctx)
				})
			}
		}
	}
}

func (p *producer) grownTopics(ctx context.Context) (grown []*topicWriter, err error) {
	if err := p.load(ctx); err != nil {
		return nil, err
	}
	p.mu.Lock()
	topics := maps.Clone(p.topics)
	p.mu.Unlock()
	maps.DeleteFunc(topics, func(_ string, w *topicWriter) bool { return w.placement.Load() == nil })
	if len(topics) == 0 { // to the protocol that would mean all
		return nil, nil
	}
	metadata, err := p.broker.metadata(ctx, slices.Collect(maps.Keys(topics))...)
	if err != nil {
		return nil, err
	}
	for _, topic := range metadata.Topics {
		if w := topics[topic.Name]; w != nil && (w.waiting.Load() || len(topic.Partitions) > w.placement.Load().Partitions) {
			grown = append(grown, w)
		}
	}
	return grown, nil
}

// growth is one topic's wait to use its new partitions.
type growth struct {
	topic    *topicWriter
	from, to store.Placement
	reported string
}

func (g *growth) run(ctx context.Context) {
	w, l := g.topic, g.topic.producer.ledger
	unforced, force := context.WithCancel(ctx)
	var polling sync.WaitGroup
	defer polling.Wait()
	defer force()
	polling.Go(func() {
		for wait.Sleep(unforced, 4*growthPoll) {
			if forced, _ := l.Store.Topics.Forced(unforced, w.name); forced { // an error is the term's to notice
				force()
			}
		}
	})
	for failures := 1; ctx.Err() == nil; failures++ {
		grown, err := g.look(ctx)
		if grown {
			g.to.Compacted, err = w.broker.client.Compacted(ctx, w.name)
		}
		forced := unforced.Err() != nil
		switch {
		case err != nil:
		case !grown:
			return
		case forced:
			err = g.switchOver(ctx, func() error { return nil })
		default:
			err = g.attempt(unforced)
		}
		if err == nil {
			w.broker.log.Info("a topic's new partitions are now in use", "topic", w.name, "partitions", g.to.Partitions)
			return
		}
		if !errors.Is(err, errNotYet) && (forced || unforced.Err() == nil) && g.to.Partitions > 0 {
			_ = g.waitFor(ctx, "a check of its partitions and consumer groups: "+err.Error())
		}
		if !wait.Sleep(unforced, wait.Backoff(growthPoll, w.broker.cfg.MetadataRefresh, failures)) {
			wait.Sleep(ctx, growthPoll)
		}
	}
}

// look reports whether the topic still has partitions that are not in use.
func (g *growth) look(ctx context.Context) (grown bool, err error) {
	w := g.topic
	metadata, err := w.broker.metadata(ctx, w.name)
	if err != nil {
		return false, err
	}
	route, err := routeOf(metadata)
	deleted := errors.Is(err, sarama.ErrUnknownTopicOrPartition)
	if err != nil && !deleted {
		return false, err
	}
	if err := w.lock(ctx); err != nil {
		return false, err
	}
	defer w.unlock()
	w.broker.dropRoute(w.name) // it may have fewer partitions, or an older id
	if !deleted {
		if err := w.checkPlacement(ctx, route); err != nil {
			return false, err
		}
	}
	stored := w.placement.Load()
	if deleted || len(route.leaders) == stored.Partitions {
		if w.waiting.Load() {
			err = w.use(ctx, *stored)
		}
		return false, err
	}
	if g.to.Partitions != len(route.leaders) {
		g.reported = ""
	}
	g.from, g.to = *stored, store.Placement{Topic: w.name, TopicID: stored.TopicID, Partitions: len(route.leaders)}
	return true, nil
}

// attempt switches to the new partitions if the topic's groups catch up in time.
func (g *growth) attempt(ctx context.Context) error {
	w, l := g.topic, g.topic.producer.ledger
	if g.to.Compacted {
		return g.waitFor(ctx, "an operator: it is compacted, and a key that moves leaves its old value behind for good")
	}
	handlers, err := store.Ask[struct {
		Group, Topic string
		StartOffsets map[int32]int64 `json:"start_offsets"`
	}](ctx, l.Store, store.Timeout, store.Subscriptions())
	if err != nil {
		return err
	}
	var known []kafkaclient.Reader
	for _, h := range handlers {
		if h.Topic == w.name && h.Group != "" {
			known = append(known, kafkaclient.Reader{Group: h.Group, Topic: h.Topic, Start: h.StartOffsets})
		}
	}
	return w.broker.client.WithGroups(ctx, w.name, known, func(groups *kafkaclient.Groups) error {
		// A successor looks for an event where the placement of its own time puts it.
		if inherited, err := l.Store.Outbox.AnySendableOf(ctx, w.name, l.InheritedSeq); err != nil {
			return err
		} else if inherited {
			return g.waitFor(ctx, "the events from before this forwarder became active to be sent")
		}
		if err := g.catchUp(ctx, groups); err != nil {
			return err
		}
		return g.switchOver(ctx, func() error { return g.catchUp(ctx, groups) })
	})
}

// catchUp waits, for maxHold at most, until the groups have committed all that is there now.
func (g *growth) catchUp(ctx context.Context, groups *kafkaclient.Groups) error {
	if err := groups.MarkEnd(g.from.Partitions); err != nil {
		return err
	}
	for began := time.Now(); ; {
		behind, err := groups.Behind(ctx)
		if err != nil || len(behind) == 0 {
			return err
		}
		err = g.waitFor(ctx, "these consumer groups to catch up: "+strings.Join(behind, ", "))
		if !errors.Is(err, errNotYet) || time.Since(began) > maxHold || !wait.Sleep(ctx, growthPoll) {
			return err
		}
	}
}

// switchOver holds the topic's sends, and uses the new partitions once it is ready.
func (g *growth) switchOver(ctx context.Context, ready func() error) error {
	w := g.topic
	if err := w.lock(ctx); err != nil {
		return err
	}
	defer w.unlock()
	if *w.placement.Load() != g.from {
		return errNotYet
	}
	// The tail can keep earlier terms' events that were moved long ago. The outbox tells of those.
	if slices.ContainsFunc(w.partitions, func(p *partitionWriter) bool { return p.unresolved(w.producer.ledger.InheritedSeq) }) {
		return g.waitFor(ctx, "a send whose answer was lost to be completed")
	}
	if w.moved != nil {
		select {
		case <-w.moved:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	if err := ready(); err != nil {
		return err
	}
	if err := g.findBoundary(ctx); err != nil {
		return err
	}
	return w.use(ctx, g.to)
}

// findBoundary completes the new placement. The topic's sends must be held.
func (g *growth) findBoundary(ctx context.Context) error {
	w := g.topic
	w.broker.dropRoute(w.name)
	route, err := w.broker.route(ctx, w.name)
	if err != nil {
		return err
	}
	if route.topicID != g.to.TopicID || len(route.leaders) < g.to.Partitions { // this broker is behind, or the topic is another
		return errNotYet
	}
	now, err := w.boundaryNow(ctx, route)
	g.to.Boundary = now.String()
	return err
}

// waitFor tells operators what the switch waits for, and returns errNotYet.
func (g *growth) waitFor(ctx context.Context, what string) error {
	if what == g.reported {
		return errNotYet
	}
	w, l := g.topic, g.topic.producer.ledger
	if !w.waiting.Swap(true) {
		w.broker.log.Info("a topic has gained partitions; its keys stay where they are for now", "topic", w.name, "waiting_for", what)
	}
	if err := l.Store.Topics.Wait(ctx, l.Fence, w.name, g.to.Partitions, what); err != nil {
		return fmt.Errorf("record the wait: %w", err)
	}
	g.reported = what
	return errNotYet
}
