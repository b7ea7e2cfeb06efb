package app_test

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
)

// deadWith waits for the dead letter of a key, and checks its cause.
func (r *rig) deadWith(key, cause string) {
	r.Helper()
	const row = ` FROM tailrace.inbox WHERE state = 'dead' AND key = convert_to($1, 'UTF8')`
	testenv.Until(r, r.db, `SELECT count(*) > 0`+row, key)
	require.Contains(r, testenv.Value[string](r, r.db, `SELECT errors -> 0 ->> 'error'`+row, key), cause)
}

func TestAnotherFrameworksTypeIsRoutedOrKeptWithTheCause(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	spellings := map[string]string{
		"name":                             "main.TYPE",
		"__TypeId__":                       "com.acme.Events$TYPE",
		"MT-MessageType":                   "urn:message:Acme:IEvent;urn:message:Acme:TYPE",
		"NServiceBus.EnclosedMessageTypes": "Acme.TYPE, Acme, Version=1.0.0.0",
		"eventType":                        "TYPE",
		"EVENT_TYPE":                       ` "TYPE" `,
		"Ce-Type":                          "TYPE",
	}
	for name, value := range spellings {
		r.kafka.Produce(t,
			r.foreign(name, 1, name, strings.Replace(value, "TYPE", "Step", 1)),
			r.foreign(name, 2, name, strings.Replace(value, "TYPE", "MisStep", 1)))
	}
	r.kafka.Produce(t, r.foreign("map", 1, "__TypeId__", "java.util.HashMap"), r.foreign("own", 1, "ce_type", "Step", "name", "Ann"))
	r.run("h", app.On(r.steps, record("h")))
	for name := range spellings {
		r.deadWith(name, "the header "+name+" names the type")
		r.applied("h", name, 1)
	}
	r.applied("h", "map", 1)
	r.applied("h", "own", 1)
}

func TestTwoTypesWithOneIDAndPayloadAreTwoMessages(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.kafka.Produce(t, r.foreign("k", 1, "id", "7", "eventType", "Step"), r.foreign("k", 1, "id", "7", "eventType", "Back"))
	r.run("h", app.On(r.steps, record("h")), app.On(stepsOn(r.steps.Topic(), "Back"), func(ctx context.Context, tx *app.Tx, s step) error {
		return record("h")(ctx, tx, step{s.Key, -s.N})
	}))
	r.applied("h", "k", 1, -1)
}

func TestMessageTypeRoutesAndSkips(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.kafka.Produce(t, r.foreign("bad", 1, "kind", "panic"),
		r.foreign("k", 1, "kind", "acme.Step", "name", "Ann"), r.foreign("k", 2, "kind", "acme.Jump"), r.foreign("k", 3, "ce_type", "Step"))
	r.run("h", app.On(r.steps, record("h")), app.MessageType(func(msg *message.Message) string {
		if msg.Metadata["kind"] == "panic" {
			panic("bug")
		}
		return msg.Metadata["kind"]
	}))
	r.applied("h", "k", 1, 3)
	r.deadWith("bad", "app.MessageType panicked")
}

func TestEnvelopeIsOpenedAndAStrangePayloadIsKept(t *testing.T) {
	eachWay(t, func(t *testing.T, way app.HandlerOption) {
		r := newRig(t)
		send := func(key, payload string) {
			r.kafka.Produce(t, &kgo.Record{Topic: r.steps.Topic(), Key: []byte(key), Value: []byte(payload)})
		}
		send("k", `{"schema": {"type": "struct"}, "payload": {"Key": "k", "N": 1}}`)
		send("k", `{"specversion": "1.0", "id": "1", "source": "s", "type": "Step", "data": {"Key": "k", "N": 2}}`)
		send("other type", `{"specversion": "1.0", "id": "2", "source": "s", "type": "Jump", "data": {"Key": "k", "N": 9}}`)
		send("strange", `{"account": "a", "cents": 5}`)
		send("k", `{"messageType": ["urn:message:Acme:Step"], "message": {"key": "k", "n": 3}}`)
		r.run("h", way, app.On(r.steps, record("h")))
		r.applied("h", "k", 1, 2, 3)
		r.deadWith("other type", `envelope names the type "Jump"`)
		r.deadWith("strange", "none of the type's fields")
		require.Equal(t, 3, testenv.Value[int](t, r.db, `SELECT count(*) FROM effects`))
	})
}

func TestBatchLendsItsEventsACauseOnlyWhereThereIsOneCandidate(t *testing.T) {
	t.Parallel()
	const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	for want, correlations := range map[string][]string{"a 0 " + trace: {"a"}, "a": {"a", "a"}, "": {"a", "b"}} {
		t.Run(strings.Join(correlations, ""), func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			var records []*kgo.Record
			for i, correlation := range correlations {
				id := strconv.Itoa(i)
				records = append(records, r.foreign("k", i, uuidHeader, id, "correlation_id", correlation, "traceparent", "00-"+id+trace[4:]))
			}
			r.kafka.Produce(t, records...)
			r.run("h", app.OnBatch(r.steps, func(ctx context.Context, tx *app.Tx, _ []app.Received[step]) error {
				return tx.Publish(ctx, outbox.Event{Topic: r.kafka.Name(t, "missing")})
			}))
			r.inbox("applied", len(records))
			require.Equal(t, want, testenv.Value[string](t, r.db, `
				SELECT string_agg(concat_ws(' ', correlation_id, causation_id, traceparent), '; ') FROM (
					SELECT correlation_id, causation_id, traceparent FROM tailrace.outbox_events
					UNION ALL SELECT correlation_id, causation_id, traceparent FROM tailrace.outbox_history) events`))
		})
	}
}

func TestClassThatOnlyANewerVersionTakesIsKeptForIt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	byName := app.MessageType(func(msg *message.Message) string { return msg.Metadata["name"] })
	first := []app.HandlerOption{byName, app.On(r.steps, record("h"))}
	second := append([]app.HandlerOption{app.On(stepsOn(r.steps.Topic(), "Jump"), record("h"))}, first...)
	stop := r.run("h", first...)
	r.produce("k", 1)
	r.applied("h", "k", 1)
	other := r.app()
	other.Handle("h", second...)
	stopOther := testenv.Background(t, other.Run)
	<-other.Running()
	require.NoError(t, stopOther())

	r.kafka.Produce(t, r.foreign("k", 2, "name", "main.Jump"), r.foreign("later", 1, "name", "main.Step"))
	r.applied("h", "later", 1)
	require.NoError(t, stop())
	r.run("h", second...)
	r.produce("k", 3)
	r.applied("h", "k", 1, 2, 3)
}
