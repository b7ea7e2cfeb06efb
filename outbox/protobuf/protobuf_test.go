package protobuf_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
	"github.com/tailrace-go/tailrace/outbox/protobuf"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestPayloadsKeepTheirBytesAndContentTypeFromPublisherToHandler(t *testing.T) {
	ctx, kafka, db := t.Context(), testenv.Kafka(t), testenv.Open(t, testenv.DatabaseURL(t))
	cfg := config.Config{Kafka: config.Kafka{Brokers: kafka.Addrs}, Logger: testenv.Logger(t)}
	require.NoError(t, migrations.Up(ctx, db, cfg))
	topic := kafka.Topic(t, 1)
	word := outbox.Define(topic, "Word", outbox.WithCodec(protobuf.Codec[wrapperspb.StringValue]()))
	image := outbox.Define(topic, "Image", outbox.WithCodec(outbox.Bytes("image/png")))

	var words []string
	var images [][]byte
	a, err := app.New(db, cfg)
	require.NoError(t, err)
	a.Handle("reader",
		app.On(word, func(_ context.Context, _ *app.Tx, w *wrapperspb.StringValue) error {
			words = append(words, w.GetValue())
			return nil
		}),
		app.On(image, func(_ context.Context, _ *app.Tx, b []byte) error { images = append(images, b); return nil }))

	garbled, tombstone := word.New(wrapperspb.String("")), word.New(wrapperspb.String(""))
	garbled.Payload, tombstone.Payload = []byte("\x0a\x7fsecret"), nil
	require.NoError(t, a.InTx(ctx, func(tx *app.Tx) error {
		require.ErrorIs(t, tx.Publish(ctx, word.New(nil)), outbox.ErrRefused)
		require.ErrorIs(t, tx.Publish(ctx, word.New(wrapperspb.String("\xff"))), outbox.ErrRefused)
		return tx.Publish(ctx, word.New(wrapperspb.String("hi")), word.New(wrapperspb.String("")), garbled, tombstone,
			image.New([]byte{0, 0xff}), image.New([]byte{}), image.New(nil))
	}))
	stop := testenv.Background(t, a.Run)
	testenv.Until(t, db, `SELECT count(*) = 7 FROM tailrace.inbox`)
	require.NoError(t, stop())

	require.Equal(t, []string{"hi", ""}, words)
	require.Equal(t, [][]byte{{0, 0xff}, {}, nil}, images)
	reasons := testenv.Value[string](t, db, `SELECT string_agg(errors::text, '' ORDER BY seq) FROM tailrace.inbox WHERE state = 'dead'`)
	require.Regexp(t, "wire-format.*tombstone", reasons)
	require.NotContains(t, reasons, "secret")

	records := kafka.Read(t, topic, 7)
	require.Equal(t, []byte("\x0a\x02hi"), records[0].Value)
	require.Contains(t, records[0].Headers, kgo.RecordHeader{Key: "content-type", Value: []byte("application/protobuf")})
	require.Contains(t, records[4].Headers, kgo.RecordHeader{Key: "content-type", Value: []byte("image/png")})
}

func TestAnotherMessageIsNoValueWhereTheWireFormatShowsIt(t *testing.T) {
	const word, number, addedField = "\x0a\x02hi", "\x08\x05", "\x10\x07"
	for payload, problem := range map[string]string{
		word: "", "": "", word + addedField: "",
		number: "field 1 does not fit", addedField: "none of the fields",
	} {
		_, err := protobuf.Codec[wrapperspb.StringValue]().Decode([]byte(payload))
		if problem == "" {
			require.NoError(t, err, "%q", payload)
		} else {
			require.ErrorContains(t, err, problem)
		}
	}
}
