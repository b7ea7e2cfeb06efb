package adopt

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
)

const effectsTable = `CREATE TABLE effects (place serial, n integer)`

type step struct {
	N int `json:"n"`
}

// counter is a handler that notes each step.
func counter(with ...app.HandlerOption) func(*app.App) {
	return func(a *app.App) {
		a.Handle("counter", append(with, app.On(outbox.Define[step]("orders", "Step"), func(ctx context.Context, tx *app.Tx, s step) error {
			_, err := tx.ExecContext(ctx, `INSERT INTO effects (n) VALUES ($1)`, s.N)
			return err
		}))...)
	}
}

// effectsThrough returns the steps that have been applied, once last has.
func (r *rig) effectsThrough(last int) []string {
	testenv.Until(r.t, r.db, `SELECT count(*) > 0 FROM effects WHERE n = $1`, last)
	return r.column(`SELECT n FROM effects ORDER BY place`)
}

// relayed is a row as an old relay sends it.
func relayed(id, body string, headers ...kgo.RecordHeader) *kgo.Record {
	return &kgo.Record{Topic: "orders", Key: []byte("a"), Value: []byte(body), Headers: append(headers, kgo.RecordHeader{Key: "id", Value: []byte(id)})}
}

func TestARowThatTheOldRelayAlsoSendsIsAppliedOnce(t *testing.T) {
	r := newRig(t, springTable, debeziumTable, effectsTable, `CREATE TABLE second (LIKE outbox INCLUDING ALL)`).withKafka("orders")
	const uuid = "0c1f0e6b-8a21-4a40-9d55-0194f3c27b1e"
	typed := kgo.RecordHeader{Key: "eventType", Value: []byte("Step")}
	r.exec(springRows, "a", 1, 2)
	r.exec(`INSERT INTO second (id, aggregate_type, aggregate_id, event_type, payload) VALUES (1, 'orders', 'a', 'Step', '{"n": 3}')`)
	r.exec(`INSERT INTO outboxevent VALUES ($1, 'order', 'a', 'Step', '{"n": 4}')`, uuid)
	r.kafka.Produce(t, relayed("1", `{"n": 1}`, typed))
	for _, table := range []string{"outbox", "second", "outboxevent"} {
		r.adopt(table, admin.Mapping{Topic: "orders"})
	}
	require.Equal(t, "4", r.value(`SELECT count(DISTINCT id) FROM tailrace.events`))
	r.serve(counter())
	r.kafka.Read(t, "orders", 5)
	r.kafka.Produce(t, relayed("2", `{"n": 2}`, typed), relayed(uuid, `{"n":4}`), relayed("end", `{"n": 5}`))
	require.Equal(t, r.upTo(5), r.effectsThrough(5))
}

// oldConsumer has read five of nine records, and committed three. It runs until stop is called.
func (r *rig) oldConsumer() (stop func()) {
	for n := 1; n <= 9; n++ {
		r.kafka.Produce(r.t, relayed(fmt.Sprint("m-", n), fmt.Sprintf(`{"n": %d}`, n)))
	}
	old := r.kafka.Client(r.t, kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit())
	var records []*kgo.Record
	for len(records) < 5 {
		records = append(records, old.PollRecords(r.ctx, 5-len(records)).Records()...)
	}
	require.NoError(r.t, old.CommitRecords(r.ctx, records[2]))
	return func() {
		require.NoError(r.t, old.CommitRecords(r.ctx, records[4]))
		old.Close()
	}
}

// complains returns a condition: that the service has logged an error with this text.
func (r *rig) complains(text string) func() bool {
	log, err := os.Create(filepath.Join(r.t.TempDir(), "log"))
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = log.Close() })
	r.cfg.Logger = slog.New(slog.NewTextHandler(log, nil))
	return func() bool {
		logged, err := os.ReadFile(log.Name())
		return err == nil && strings.Contains(string(logged), text)
	}
}

func TestAHandlerWaitsForTheOldGroupAndStartsWhereItStopped(t *testing.T) {
	r := newRig(t, effectsTable).withKafka("orders")
	stopOld, waits := r.oldConsumer(), r.complains("still has members")
	stop := r.serve(counter(app.AdoptGroup("billing")))
	testenv.Eventually(t, "the handler to wait", waits)
	stopOld()
	require.Equal(t, r.upTo(9)[5:], r.effectsThrough(9))

	require.NoError(t, stop())
	_, err := kadm.NewClient(r.kafka.Client(t)).DeleteGroup(r.ctx, "billing")
	require.NoError(t, err)
	r.kafka.AddPartitions(t, "orders", 2)
	added := relayed("m-10", `{"n": 10}`)
	added.Partition = 1
	r.kafka.Produce(t, added)
	r.serve(counter(app.AdoptGroup("billing")))
	require.Equal(t, r.upTo(10)[5:], r.effectsThrough(10))
}

func TestAMistypedGroupRepeatsNothing(t *testing.T) {
	r := newRig(t, effectsTable).withKafka("orders")
	r.oldConsumer()()
	refuses := r.complains("check its name")
	r.serve(counter(app.AdoptGroup("biling")))
	testenv.Eventually(t, "the handler to refuse", refuses)
	require.Empty(t, r.column(`SELECT n FROM effects`))
}

func TestAHandlerSharesTheOldInboxWithAConsumerThatStillRuns(t *testing.T) {
	r := newRig(t, effectsTable, `CREATE TABLE inbox (message_id text PRIMARY KEY); INSERT INTO inbox VALUES ('m-4'), ('m-5'), ('m-7')`).withKafka("orders")
	defer r.oldConsumer()()
	r.serve(counter(app.AdoptGroup("billing"), app.AdoptInbox(`INSERT INTO inbox VALUES ($1) ON CONFLICT DO NOTHING`), app.BatchSize(10)))
	require.Equal(t, []string{"6", "8", "9"}, r.effectsThrough(9))
	require.Equal(t, []string{"m-4", "m-5", "m-6", "m-7", "m-8", "m-9"}, r.column(`SELECT * FROM inbox ORDER BY 1`))
}
