package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestSeekRebuildAndAcceptGapsPreviewAndAsk(t *testing.T) {
	s, cluster := newShell(t), testenv.Kafka(t)
	topic := cluster.Topic(t, 1)
	cluster.Produce(t, &kgo.Record{Topic: topic}, &kgo.Record{Topic: topic}, &kgo.Record{Topic: topic})
	testenv.Exec(t, s.db, `INSERT INTO tailrace.handler_topics (handler_id, topic) VALUES (tailrace.handler_id('stock'), $1)`, topic)
	testenv.Exec(t, s.db, `UPDATE tailrace.handlers SET consumer_group = $1`, cluster.Name(t, "group"))
	testenv.Exec(t, s.db, `INSERT INTO tailrace.gaps SELECT handler_id, topic, 0, '', 'expired', 4, 9 FROM tailrace.handler_topics`)
	testenv.Exec(t, s.db, `CREATE TABLE "Totals" AS SELECT 1`)
	require.Contains(t, s.expect(exitUsage, "seek", "stock", "--end"), "RabbitMQ has no positions")
	s.flags = append(s.flags, "--kafka-brokers", strings.Join(cluster.Addrs, ","))

	require.Regexp(t, topic+` +0 +0 +3`, s.expect(exitDeclined, "seek", "stock", "--end", "--reason", "r"))
	require.Contains(t, s.expect(exitUsage, "seek", "stock", "--end", "--yes"), "--reason")
	s.expect(exitNotFound, "seek", "other", "--end", "--dry-run")
	s.typing("y\n").expect(0, "seek", "stock", "--offset", "2", "--reason", "r")
	require.Regexp(t, topic+` +0 +2 +0`, s.expect(0, "seek", "stock", "--offset", "0", "--partition", "0", "--dry-run"))
	require.EqualValues(t, 1, *s.status().Handlers[0].Lag)

	s.expect(0, "rebuild", "stock", "--truncate", `"Totals"`, "--reason", "r", "--yes")
	require.Zero(t, testenv.Value[int](t, s.db, `SELECT count(*) FROM "Totals"`))
	require.EqualValues(t, 3, *s.status().Handlers[0].Lag)

	require.Contains(t, s.expect(0, "status"), "tailrace accept-gaps stock --reason WHY")
	require.Contains(t, s.expect(exitDeclined, "accept-gaps", "stock", "--reason", "r"), "offsets 4 to 8")
	require.Contains(t, s.expect(0, "accept-gaps", "stock", "--reason", "r", "--yes"), "Accepted 1 gap")
	require.Empty(t, s.status().Gaps)
}
