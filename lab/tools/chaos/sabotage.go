package main

import (
	"context"
	"database/sql"
	"net"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/broker/kafka"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/internal/wait"
)

const (
	sabotageCursor     = "cursor"
	sabotageLeaderAcks = "leader-acks"
	sabotageNoDedup    = "no-dedup"
	sabotageUnlocked   = "unlocked-release"
)

// sabotage is a known mistake, put in on purpose to show that the checker finds it.
type sabotage struct {
	// provoke brings about what the mistake cannot survive, and sound code does.
	provoke func(context.Context, *rig) error
	caught  func(verdict) bool
}

var sabotages = map[string]sabotage{
	sabotageCursor:     {awaitLateCommits, skippedOnBroker},
	sabotageLeaderAcks: {killLeaderAheadOfFollowers, skippedOnBroker},
	sabotageNoDedup:    {killConsumers, func(v verdict) bool { return v.total().twice > 0 }},
	sabotageUnlocked:   {releaseWithoutLocks, func(v verdict) bool { return v.timers.afterCancel > 0 }},
}

// skippedOnBroker does not count events that are only missing, since a slow run
// would have those too.
func skippedOnBroker(v verdict) bool { return v.broker.skipped > 0 }

// forwardByCursor is the forwarder that most people write first. It never sees an
// event that commits after a newer one.
func forwardByCursor(ctx context.Context, db *sql.DB, cfg config.Config) error {
	cluster, err := kafka.New(cfg)
	if err != nil {
		return err
	}
	defer cluster.Close()
	for cursor := time.Unix(0, 0); wait.Sleep(ctx, pollPause); {
		byTopic, last, err := eventsAfter(ctx, db, cursor)
		for topic, records := range byTopic {
			if err == nil {
				err = cluster.PublishBatch(ctx, topic, records)
			}
		}
		if err == nil {
			cursor = last
		}
	}
	return nil
}

func eventsAfter(ctx context.Context, db *sql.DB, cursor time.Time) (map[string][]*broker.Record, time.Time, error) {
	rows, err := db.QueryContext(ctx, `
		SELECT created_at, topic, id, aggregate_id, payload FROM tailrace.events WHERE created_at > $1 ORDER BY created_at`, cursor)
	if err != nil {
		return nil, cursor, err
	}
	defer rows.Close()
	byTopic := map[string][]*broker.Record{}
	for rows.Next() {
		topic, r := "", &broker.Record{}
		if err := rows.Scan(&cursor, &topic, &r.ID, &r.Key, &r.Payload); err != nil {
			return nil, cursor, err
		}
		r.Headers = []broker.Header{{Key: []byte(header.ID), Value: []byte(r.ID)}}
		byTopic[topic] = append(byTopic[topic], r)
	}
	return byTopic, cursor, rows.Err()
}

func awaitLateCommits(ctx context.Context, r *rig) error {
	enough := r.writers.late.Load() + 8
	return r.await(ctx, "late commits", func(context.Context) (int, error) { return int(enough - r.writers.late.Load()), nil })
}

// hastyBroker takes the leader's word that a record is safe.
type hastyBroker struct {
	broker.Broker
	client *kgo.Client
}

// newHastyBroker connects behind the proxies, so that the rig can part a leader
// from its followers and not from the forwarder.
func newHastyBroker(cfg config.Config, behind map[string]string) (broker.Broker, error) {
	sound, err := kafka.New(cfg)
	if err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(cfg.Kafka.Brokers...), kgo.MetadataMinAge(pollPause),
		kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite(),
		kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, behind[address])
		}))
	return hastyBroker{sound, client}, err
}

func (b hastyBroker) PublishBatch(ctx context.Context, topic string, records []*broker.Record) error {
	batch := make([]*kgo.Record, len(records))
	for i, r := range records {
		batch[i] = &kgo.Record{Topic: topic, Key: r.Key, Value: r.Payload}
		for _, h := range r.Headers {
			batch[i].Headers = append(batch[i].Headers, kgo.RecordHeader{Key: string(h.Key), Value: h.Value})
		}
	}
	if err := b.client.ProduceSync(ctx, batch...).FirstErr(); err != nil {
		return err
	}
	for _, r := range records {
		r.Acked = true
	}
	return nil
}

func (b hastyBroker) Close() error {
	b.client.Close()
	return b.Broker.Close()
}

// killLeaderAheadOfFollowers kills a broker that has records which no other has.
// It must do so before the followers count as out of sync.
func killLeaderAheadOfFollowers(ctx context.Context, r *rig) error {
	leader := r.kafka.Node(0)
	r.announce("broker 0: part from its followers, then kill")
	leader.Proxy().Silence()
	wait.Sleep(ctx, 3*time.Second)
	leader.Kill()
	leader.Proxy().Cut()
	leader.Proxy().Heal()
	return leader.Start(ctx)
}

// withoutDedup makes every delivery look like a new message.
func withoutDedup() app.HandlerOption {
	return app.MessageID(func(*message.Message) string { return uuid.NewString() })
}

// killConsumers has Kafka deliver again what was applied since the last commit of
// offsets. A kill can fall just after such a commit, so there are several.
func killConsumers(ctx context.Context, r *rig) error {
	for range 2 {
		for _, n := range r.consumers {
			r.announce(n.name + ": kill")
			wait.Sleep(ctx, 400*time.Millisecond)
			if err := n.kill(ctx, func() {}); err != nil {
				return err
			}
		}
		if err := r.catchUp(ctx); err != nil {
			return err
		}
	}
	return nil
}
