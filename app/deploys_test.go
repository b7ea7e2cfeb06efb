package app_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/deploytest"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestDeploys(t *testing.T) {
	t.Parallel()
	kafka := testenv.Kafka(t)
	deploytest.Run(t, deploytest.Broker{
		Config:   config.Config{Kafka: config.Kafka{Brokers: kafka.Addrs, SessionTimeout: 6 * time.Second}},
		NewTopic: func(t *testing.T) string { return kafka.Topic(t, 4) },
	})
}

// typed is a step with another type.
func (r *rig) typed(eventType, key string, n int) *kgo.Record {
	record := r.recordOf(key, n)
	record.Headers[1].Value = []byte(eventType)
	return record
}

func TestSkippedTypesAreCountedWithinABoundAndEachIsWarnedOfOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var log bytes.Buffer
	r.cfg.Logger = slog.New(slog.NewTextHandler(&log, nil))
	s := &watchedService{r.app(), r.db}
	s.Handle("h", app.On(r.steps, record("h")))
	stop := testenv.Background(t, s.Run)
	skipped := func(eventType string, n int) string {
		return fmt.Sprintf("handler_skipped_messages_total{handler='h',topic='%s',type='%s'} %d", r.steps.Topic(), eventType, n)
	}
	for n := 1; n <= 3; n++ {
		r.kafka.Produce(t, r.typed("Other", "k", n), r.typed("not\x00text\xff", "k", n))
		s.awaitMetrics(t, skipped("Other", n))
	}
	var many []*kgo.Record
	for n := range 150 {
		many = append(many, r.typed(fmt.Sprint("Type", n), "k", n))
	}
	r.kafka.Produce(t, many...)
	s.awaitMetrics(t, skipped("(other)", 52))
	require.NoError(t, stop())
	require.Equal(t, 1, strings.Count(log.String(), "type=Other"))
	require.Equal(t, 100, strings.Count(log.String(), "skips its messages"))

	// The bound holds across processes too.
	r.run("h", app.On(r.steps, record("h")))
	r.kafka.Produce(t, r.typed("Latest", "k", 1))
	testenv.Until(t, r.db, `SELECT sum(messages) >= 157 FROM tailrace.skipped_types`)
	require.Zero(t, testenv.Value[int](t, r.db, `SELECT count(*) FROM tailrace.skipped_types WHERE event_type = 'Latest'`))
	require.Zero(t, testenv.Value[int](t, r.db, `SELECT count(*) FROM tailrace.inbox`))
}

func TestSkippedRecordsDoNotCutAKeysBatchShort(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var records []*kgo.Record
	for n := range 100 {
		records = append(records, r.recordOf("k", n), r.typed("Other", "k", -n))
	}
	r.kafka.Produce(t, records...)
	var batches atomic.Int64
	r.run("h", app.OnBatch(r.steps, func(context.Context, *app.Tx, []app.Received[step]) error { batches.Add(1); return nil }))
	r.inbox("applied", 100)
	require.Less(t, batches.Load(), int64(10))
}

func TestRouteForEveryTypeDoesNotAlsoGetWhatHasMovedIntoItsHandler(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var rest atomic.Int64
	all := app.OnMessage(r.steps.Topic(), "", func(*message.Message) ([]*message.Message, error) { rest.Add(1); return nil, nil })
	steps := app.On(r.steps, record("h"))
	require.NoError(t, r.registers(func(a *app.App) { a.Handle("steps", steps); a.Handle("all", all) }))
	r.run("all", all, steps, app.MovedFrom("steps"))
	foreign := r.recordOf("k", 0)
	foreign.Headers[1] = kgo.RecordHeader{Key: "__TypeId__", Value: []byte("com.example.Step")}
	r.kafka.Produce(t, foreign, r.recordOf("k", 1), r.typed("Other", "k", 2))
	r.applied("h", "k", 0, 1)
	testenv.Until(t, r.db, `SELECT count(*) = 1 FROM tailrace.inbox WHERE message_id = 'k-2'`)
	require.EqualValues(t, 1, rest.Load())
}

func TestMoveThatCannotBeKeptOnceIsRefusedWithTheFix(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.cfg.Service = "shop"
	paid, sent := app.On(stepsOn(r.steps.Topic(), "Paid"), record("h")), app.On(stepsOn(r.steps.Topic(), "Sent"), record("h"))
	type service map[string][]app.HandlerOption
	deploy := func(handlers service) error {
		return r.registers(func(a *app.App) {
			for name, parts := range handlers {
				a.Handle(name, parts...)
			}
		})
	}
	require.NoError(t, deploy(service{"a": {paid, sent}, "b": {paid}}))
	require.ErrorContains(t, deploy(service{"c": {paid, sent, app.MovedFrom("a", "b")}}), `both took type "Paid"`)
	require.ErrorContains(t, deploy(service{"a": {paid}, "b": {paid, sent, app.MovedFrom("a")}, "c": {sent, app.MovedFrom("a")}}), "keep it in one of them")
	require.ErrorContains(t, deploy(service{"a": {paid, app.Dropped(r.steps.Topic(), "Paid")}}), "remove one")

	require.NoError(t, deploy(service{"a": {paid}, "b": {paid}, "c": {sent, app.MovedFrom("a")}}))
	require.NoError(t, deploy(service{"a": {paid}, "c": {sent}}), "the declaration can go")
	require.ErrorContains(t, deploy(service{"a": {paid}, "d": {sent}}), `app.MovedFrom("c")`)
	require.NoError(t, deploy(service{"a": {paid}, "d": {sent, app.MovedFrom("c")}}), "and the route move on")
	require.Equal(t, "a", testenv.Value[string](t, r.db, `
		SELECT string_agg(DISTINCT name, ' ') FROM tailrace.handler_routes JOIN tailrace.handlers ON id = inbox_id WHERE event_type = 'Sent'`))
	require.NoError(t, deploy(service{"a": {app.On(r.steps, record("h")), app.Dropped(r.steps.Topic(), "Paid")}, "d": {sent}, "e": {paid}}), "other work")

	r.cfg.Service = "billing"
	require.ErrorContains(t, deploy(service{"f": {sent, app.MovedFrom("d")}}), "only within a service")
}

func TestLateRestartOfAnOlderVersionDoesNotHideARename(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	handlers := func(names ...string) func(*app.App) {
		return func(a *app.App) {
			for _, name := range names {
				a.Handle(name, app.On(r.steps, record("h")))
			}
		}
	}
	require.NoError(t, r.registers(handlers("stock")))
	require.NoError(t, r.registers(handlers("stock", "mail")))
	require.NoError(t, r.registers(handlers("stock")))
	require.ErrorContains(t, r.registers(handlers("stock", "email")), `app.RenamedFrom("mail")`)
	require.NoError(t, r.registers(func(a *app.App) { handlers("stock", "sms")(a); a.Retire("mail") }))
	require.NoError(t, r.registers(handlers("stock", "sms", "push")), "it stays retired")
}
