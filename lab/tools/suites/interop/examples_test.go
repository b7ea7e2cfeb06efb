//go:build interop

package interop

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/lib/pq"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/lab/servers"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/outbox"
)

const (
	nestjs = "../../../../examples/nestjs"
	spring = "../../../../examples/spring"

	partitions    = 7
	rejectedOrder = "rejected"
)

type order struct {
	OrderID string `json:"orderId"`
}

var placed = outbox.Define("orders", "OrderPlaced", outbox.KeyedBy("order", func(o order) string { return o.OrderID }))

// orderIDs has keys of each length modulo four, and with high bytes in each
// place: that is where ports of murmur2 go wrong.
func orderIDs() []string {
	ids := []string{`it's "quoted"`}
	for n := range 8 {
		ids = append(ids, strings.Repeat("k", n+1), strings.Repeat("k", n)+"é", "注文"+strings.Repeat("7", n))
	}
	return append(ids, rejectedOrder)
}

// build runs commands in an example's directory, as its user would.
func build(ctx context.Context, dir string, commands ...string) error {
	for _, line := range commands {
		words := strings.Fields(line)
		command := exec.CommandContext(ctx, words[0], words[1:]...)
		command.Dir = dir
		if output, err := command.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", line, err, output)
		}
	}
	return nil
}

var maven sync.Mutex // its cache has no lock

// buildWithMaven must come after Kafka's start, which uses Maven too.
func buildWithMaven(ctx context.Context, dir string) error {
	maven.Lock()
	defer maven.Unlock()
	return build(ctx, dir, "mvn --batch-mode --quiet package")
}

func start(t *testing.T, cfg servers.ProcessConfig) *servers.Process {
	cfg.Log = filepath.Join(t.TempDir(), "log")
	process, err := servers.StartProcess(cfg)
	require.NoError(t, err)
	t.Cleanup(func() {
		process.Kill()
		if t.Failed() {
			t.Logf("%s:\n%s", cfg.Path, process.LogTail())
		}
	})
	return process
}

func serviceEnv(t *testing.T, databaseURL string, kafka *testenv.Broker) []string {
	u, err := url.Parse(databaseURL)
	require.NoError(t, err)
	return []string{
		"KAFKA_BROKERS=" + strings.Join(kafka.Addrs, ","),
		"DATABASE_URL=" + databaseURL,
		"JDBC_URL=jdbc:postgresql://" + u.Host + u.Path + "?user=" + u.User.Username(),
	}
}

func springBoot(t *testing.T, dir string) servers.ProcessConfig {
	target, err := filepath.Abs(filepath.Join(dir, "target"))
	require.NoError(t, err)
	java, err := servers.Java(target, t.TempDir(), "org.springframework.boot.loader.launch.JarLauncher")
	require.NoError(t, err)
	return java
}

func startExamples(t *testing.T, databaseURL string, kafka *testenv.Broker) {
	java := springBoot(t, spring)
	java.Env = serviceEnv(t, databaseURL, kafka)
	start(t, servers.ProcessConfig{Path: "node", Args: []string{"dist/main.js"}, Dir: nestjs, Env: java.Env})
	start(t, java)
}

// failFirstCommit fails the first transaction that writes to table, after its
// claim and its publish. A sequence is what remembers across the rollback.
func failFirstCommit(t *testing.T, db *sql.DB, table string) {
	testenv.Until(t, db, `SELECT to_regclass($1) IS NOT NULL`, table)
	testenv.Exec(t, db, fmt.Sprintf(`
		CREATE SEQUENCE %[1]s_commits;
		CREATE FUNCTION %[1]s_fail() RETURNS trigger LANGUAGE plpgsql AS $$
			BEGIN ASSERT nextval('%[1]s_commits') > 1, 'the first commit fails'; RETURN NULL; END $$;
		CREATE CONSTRAINT TRIGGER fail AFTER INSERT ON %[1]s INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION %[1]s_fail()`, table))
}

func idInBody(msg *message.Message) string {
	var body struct{ ID string }
	_ = json.Unmarshal(msg.Payload, &body) // the handler reports a bad body
	return body.ID
}

// handleReplies has a handler, named for its topic, note what each example sends.
func handleReplies(a *app.App) {
	note := func(topic, eventType string) app.HandlerOption {
		return app.On(outbox.Define[order](topic, eventType), func(ctx context.Context, tx *app.Tx, o order) error {
			if topic == "invoices" && o.OrderID == rejectedOrder {
				return middleware.Permanent(errors.New("no such account: naïve"))
			}
			_, err := tx.ExecContext(ctx, `INSERT INTO noted VALUES ($1, $2)`, topic, o.OrderID)
			return err
		})
	}
	a.Handle("shipments", note("shipments", "OrderShipped"))
	a.Handle("receipts", note("receipts", "ReceiptSent"))
	a.Handle("labels", note("labels", "LabelPrinted"), app.MessageID(idInBody))
	a.Handle("invoices", note("invoices", "InvoiceIssued"), app.CopyDeadLetters(middleware.DeadLetters{Spring: true}))
}

func TestNestJSAndSpringExchangeEventsWithTailrace(t *testing.T) {
	db, cfg := migrated(t)
	var builds errgroup.Group
	builds.Go(func() error { return build(t.Context(), nestjs, "npm ci --prefer-offline --no-audit", "npm run build") })
	kafka := testenv.Kafka(t)
	builds.Go(func() error { return buildWithMaven(t.Context(), spring) })
	for _, topic := range []string{"orders", "shipments", "labels", "invoices", "receipts", "invoices-dlt"} {
		kafka.CreateTopic(t, topic, partitions)
	}
	require.NoError(t, builds.Wait())
	startExamples(t, cfg.DatabaseURL, kafka)
	failFirstCommit(t, db, "shipments")
	failFirstCommit(t, db, "invoices")

	testenv.Exec(t, db, `CREATE TABLE noted (topic text, order_id text)`)
	cfg.Service, cfg.Kafka.Brokers = "shop", kafka.Addrs
	a, err := app.New(db, cfg)
	require.NoError(t, err)
	handleReplies(a)
	testenv.Background(t, a.Run)

	// Every order is delivered twice. Each delivery ends with a label or a receipt.
	ids := orderIDs()
	for _, id := range ids {
		require.NoError(t, a.InTx(t.Context(), func(tx *app.Tx) error { return tx.Publish(t.Context(), placed.New(order{id})) }))
	}
	orders := kafka.Read(t, "orders", len(ids))
	for _, r := range orders {
		kafka.Produce(t, &kgo.Record{Topic: r.Topic, Partition: r.Partition, Key: r.Key, Value: r.Value, Headers: r.Headers})
	}
	labels, receipts := kafka.Read(t, "labels", 2*len(ids)), kafka.Read(t, "receipts", 2*len(ids))
	column := func(t *testing.T, query string, args ...any) []string {
		return testenv.Value[pq.StringArray](t, db, `SELECT ARRAY(`+query+`)`, args...)
	}

	t.Run("each applies and publishes once, through a rollback and a repeat", func(t *testing.T) {
		for _, name := range []string{"shipments", "invoices"} {
			require.ElementsMatch(t, ids, column(t, `SELECT order_id FROM `+name), name)
			require.Equal(t, len(ids)+1, testenv.Value[int](t, db, `SELECT last_value FROM `+name+`_commits`))
			require.ElementsMatch(t, ids, column(t, `SELECT aggregate_id FROM tailrace.events WHERE topic = $1`, name), name)
		}
	})

	t.Run("Tailrace's handlers apply their records once", func(t *testing.T) {
		groups := kadm.NewClient(kafka.Client(t))
		for topic, want := range map[string][]string{"shipments": ids, "labels": ids, "receipts": ids, "invoices": ids[:len(ids)-1]} {
			testenv.Until(t, db, `SELECT count(*) >= $2 FROM noted WHERE topic = $1`, topic, len(want))
			testenv.Eventually(t, "the repeats on "+topic+" to be read", func() bool {
				lags, err := groups.Lag(t.Context(), "shop."+topic)
				lag := lags["shop."+topic].Lag
				return err == nil && len(lag[topic]) == partitions && lag.Total() == 0
			})
			require.ElementsMatch(t, want, column(t, `SELECT order_id FROM noted WHERE topic = $1`, topic), topic)
		}
	})

	t.Run("a key has one partition from Tailrace, kafkajs and Java", func(t *testing.T) {
		places := func(records []*kgo.Record) map[string]int32 {
			byKey := map[string]int32{}
			for _, r := range records {
				byKey[string(r.Key)] = r.Partition
			}
			return byKey
		}
		require.Equal(t, places(orders), places(labels), "kafkajs")
		require.Equal(t, places(orders), places(receipts), "Java")
	})

	t.Run("a trace follows an order through both", func(t *testing.T) {
		operator, err := admin.New(db, cfg)
		require.NoError(t, err)
		trace, err := operator.Trace(t.Context(), ids[1])
		require.NoError(t, err)
		// The label and the receipt have the order's key, but name no cause.
		var topics, seen []string
		for _, root := range trace.Roots {
			topics = append(topics, root.Topic)
		}
		require.ElementsMatch(t, []string{"orders", "labels", "receipts"}, topics)
		order := trace.Roots[slices.Index(topics, "orders")]
		for _, delivery := range order.Deliveries {
			seen = append(seen, delivery.Handler+" "+string(delivery.State))
		}
		for _, effect := range order.Effects {
			seen = append(seen, effect.Type)
		}
		require.ElementsMatch(t, []string{"billing applied", "shipping applied", "InvoiceIssued", "OrderShipped"}, seen)
	})

	t.Run("Spring reads the copy of a dead letter", func(t *testing.T) {
		var want []string
		for _, r := range kafka.Read(t, "invoices", len(ids)) {
			if string(r.Key) == rejectedOrder {
				want = append(want, fmt.Sprintf("rejected invoices %d %d permanent: no such account: naïve", r.Partition, r.Offset))
			}
		}
		testenv.Until(t, db, `SELECT count(*) > 0 FROM rejections`)
		require.Equal(t, want, column(t, `SELECT concat_ws(' ', order_id, topic, broker_partition, broker_offset, reason) FROM rejections`))
	})
}
