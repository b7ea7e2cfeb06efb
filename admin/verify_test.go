package admin_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func (r *rig) verify(filter admin.HistoryFilter) admin.Verification {
	v, err := r.Verify(r.ctx, filter, admin.VerifyOptions{})
	require.NoError(r.t, err)
	return v
}

func TestVerifyFindsEveryPublishedEventAcrossPagesAndFetches(t *testing.T) {
	r := newRig(t).withKafka(testenv.Kafka(t)).configure(func(cfg *config.Config) { cfg.Kafka.Compression = config.CompressionGzip })
	topic := r.kafka.Topic(t, 2)
	const n = 20_050
	r.exec(`INSERT INTO tailrace.outbox_events (id, topic, aggregate_id, payload)
		SELECT gen_random_uuid(), $1, n % 100, sha512(n::text::bytea) FROM generate_series(1, $2::integer) n`, topic, n)
	r.serve(nil)
	testenv.Until(t, r.db, `SELECT NOT EXISTS (SELECT FROM tailrace.outbox_events)`)

	require.Equal(t, admin.Verification{Checked: n, Present: n, MissingEvents: []admin.MissingEvent{}}, r.verify(admin.HistoryFilter{}))
	require.Equal(t, 200, r.verify(admin.HistoryFilter{Key: "99"}).Present)
}

func TestVerifyTellsExpiredAndCompactedFromMissing(t *testing.T) {
	r := newRig(t).withKafka(testenv.FakeKafka(t))
	fake := r.kafka.Fake
	expired, compacted := r.kafka.Topic(t, 1), r.kafka.Topic(t, 1, "cleanup.policy=compact")
	recreated, deleted := r.kafka.Topic(t, 1), r.kafka.Topic(t, 1)
	r.serve(nil)
	for _, key := range []string{"first", "again", "again", "last"} {
		for _, topic := range []string{expired, compacted, recreated, deleted} {
			r.publish(topic, key, 0)
		}
		r.awaitSent()
	}
	r.history("sent by Debezium", "k", "")
	require.NoError(t, fake.DeleteRecords(expired, 0, 3))
	fake.Compact()
	require.NoError(t, fake.DeleteTopic(deleted))
	require.NoError(t, fake.DeleteTopic(recreated))
	r.kafka.CreateTopic(t, recreated, 1)
	r.kafka.Produce(t, &kgo.Record{Topic: recreated, Value: []byte("a stranger")})

	v := r.verify(admin.HistoryFilter{})

	reasons := map[string]int{}
	for _, missing := range v.MissingEvents {
		reasons[missing.Reason]++
	}
	require.Equal(t, map[string]int{"the topic does not exist": 4, "another record is at its offset": 1, "the partition ends before its offset": 3}, reasons)
	v.MissingEvents = nil
	require.Equal(t, admin.Verification{Checked: 17, Present: 4, Expired: 3, Compacted: 1, Missing: 8, Unplaced: 1}, v)

	_, err := r.Resend(r.ctx, admin.HistoryFilter{Topic: recreated}, onCall)
	require.NoError(t, err)
	r.awaitSent()
	require.Equal(t, admin.Verification{Checked: 4, Present: 4, MissingEvents: []admin.MissingEvent{}}, r.verify(admin.HistoryFilter{Topic: recreated}))
}

func TestVerifyCallsNothingMissingWhenItCannotLook(t *testing.T) {
	r := newRig(t)
	_, err := r.Verify(r.ctx, admin.HistoryFilter{}, admin.VerifyOptions{})
	require.ErrorContains(t, err, "TAILRACE_KAFKA_BROKERS")

	r.withKafka(testenv.FakeKafka(t)).history("e", "k", "")
	r.exec(`UPDATE tailrace.outbox_history SET broker_partition = 0, broker_offset = 0`)
	r.kafka.Fake.Close()
	v, err := r.Verify(r.ctx, admin.HistoryFilter{}, admin.VerifyOptions{})

	require.ErrorContains(t, err, "ask Kafka about topic orders")
	require.Zero(t, v.Missing)
}
