//go:build rabbitmq

package amqp_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/broker/amqp"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// The tests that disturb the shared node are not parallel, so they run alone.

// inBackground returns a channel for the result of fn.
func inBackground(fn func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- fn() }()
	return result
}

// persevere sends what is unsent until nothing is, as the forwarder does.
func persevere(t *testing.T, b *amqp.Broker, topic string, records []*broker.Record) {
	t.Helper()
	testenv.Eventually(t, "every record to be confirmed", func() bool {
		err := b.PublishBatch(t.Context(), topic, unsent(records))
		if err != nil {
			t.Log("trying again after:", err)
		}
		return err == nil
	})
	require.Empty(t, unsent(records))
}

func TestBrokerKilledUnderLoadLosesNothing(t *testing.T) {
	node, topic := testenv.RabbitMQ(t), newTopic()
	b := newBroker(t, config.RabbitMQ{URL: node.URL()})
	records := numbered(6000, 20)
	messages, _ := subscribe(t, b, topic, broker.Subscription{BatchSize: 100})
	persevere(t, b, topic, records[:1])
	// RabbitMQ saves the name of a new quorum queue lazily, and on 3.10 one that is
	// killed before then takes no message again.
	require.NoError(t, node.Control(t.Context(), "eval", "[ok = dets:sync(Table) || Table <- dets:all()]."))
	// What has reached the node mostly outlives a kill, confirmed or not. The last
	// records are written and never reach it, so only the confirms can save them.
	proxy, url := testenv.ProxyRabbitMQ(t)
	distant, load, stranded := newBroker(t, config.RabbitMQ{URL: url, Timeout: waitTimeout}), records[1:5990], records[5990:]
	for _, r := range stranded {
		r.Key = []byte("stranded " + r.ID)
	}
	publish(t, distant, topic, stranded[0])
	proxy.Silence()
	sentToNobody := inBackground(func() error { return distant.PublishBatch(t.Context(), topic, stranded[1:]) })
	sent := inBackground(func() error { return b.PublishBatch(t.Context(), topic, load) })
	got := newArrivals()
	got.await(t, messages, 200)

	node.Kill()
	proxy.Cut()
	err, strandedErr := next(t, sent), next(t, sentToNobody)
	require.NoError(t, node.Start(t.Context()))
	require.Equal(t, stranded[1:], unsent(stranded))
	require.Error(t, strandedErr)
	require.Error(t, err, "the kill came after the last send")
	persevere(t, b, topic, records)
	got.await(t, messages, len(records))
}

func TestMemoryAlarmIsNamedClosingIsBoundedAndSendingResumes(t *testing.T) {
	node, topic := testenv.RabbitMQ(t), newTopic()
	watermark := func(fraction string) {
		require.NoError(t, node.Control(context.Background(), "set_vm_memory_high_watermark", fraction))
	}
	records := numbered(60, 30)
	for _, r := range records {
		r.Payload = make([]byte, 400_000) // more in all than the sockets hold, so a write blocks
	}
	patient := newBroker(t, config.RabbitMQ{URL: node.URL(), Timeout: time.Hour, Queues: []string{"g:" + topic}})
	hasty := newBroker(t, config.RabbitMQ{URL: node.URL(), Timeout: time.Second})
	publish(t, patient, topic, records[0])

	watermark("0")
	alarmed := true
	defer func() {
		if alarmed {
			watermark("0.4")
		}
	}()
	stuck := inBackground(func() error { return patient.PublishBatch(t.Context(), topic, numbered(1, 1)) })
	testenv.Eventually(t, "the alarm to be named", func() bool {
		err := hasty.PublishBatch(t.Context(), topic, unsent(records))
		require.Error(t, err)
		return strings.Contains(err.Error(), "low on memory")
	})
	require.NoError(t, next(t, inBackground(patient.Close)))
	require.ErrorContains(t, next(t, stuck), "closed")

	// Handlers go on, since it is their acks that clear an alarm.
	messages, _ := subscribe(t, direct(t), topic, broker.Subscription{})
	got := newArrivals()
	got.await(t, messages, 1)

	watermark("0.4")
	alarmed = false
	persevere(t, hasty, topic, records)
	got.await(t, messages, len(records))
}

func TestSilentNetworkEndsASendAndClosingIsBounded(t *testing.T) {
	t.Parallel()
	proxy, url := testenv.ProxyRabbitMQ(t)
	topic, records := newTopic(), numbered(3, 1)
	// With no heartbeats, only Tailrace's own deadlines can end a wait.
	hasty := newBroker(t, config.RabbitMQ{URL: url + "?heartbeat=3600", Timeout: time.Second})
	patient := newBroker(t, config.RabbitMQ{URL: url + "?heartbeat=3600", Timeout: time.Hour})
	messages, stop := subscribe(t, patient, topic, broker.Subscription{})
	publish(t, patient, topic, records[0])
	persevere(t, hasty, topic, records[1:2])
	next(t, messages).Ack()

	proxy.Silence()
	for range 2 { // on the open connection, and then on a new one
		err := next(t, inBackground(func() error { return hasty.PublishBatch(t.Context(), topic, records[2:]) }))
		require.ErrorContains(t, err, "no answer")
		require.False(t, records[2].Acked)
	}
	require.NoError(t, next(t, inBackground(func() error { stop(); return patient.Close() })))

	proxy.Heal()
	persevere(t, hasty, topic, records)
}

func TestCutConnectionsAndFailedReconnectsKeepEachKeyInOrder(t *testing.T) {
	t.Parallel()
	proxy, url := testenv.ProxyRabbitMQ(t)
	b, topic, records := newBroker(t, config.RabbitMQ{URL: url}), newTopic(), numbered(2400, 40)
	proxy.Refuse()
	messages, _ := subscribe(t, b, topic, broker.Subscription{Concurrency: 3, BatchSize: 20})
	for range 5 {
		require.Error(t, b.PublishBatch(t.Context(), topic, records))
	}
	proxy.Heal()

	got := newArrivals()
	for round := range 4 {
		part := records[600*round : 600*(round+1)]
		persevere(t, b, topic, part[:40])
		sent := inBackground(func() error { return b.PublishBatch(t.Context(), topic, part[40:]) })
		got.await(t, messages, 600*round+40)
		proxy.Cut()
		_ = next(t, sent) // the cut may have come after its last confirm
		persevere(t, b, topic, part)
	}
	got.await(t, messages, len(records))
}
