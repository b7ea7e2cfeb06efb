//go:build interop

package interop

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/servers"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/outbox"
)

// The programs in testdata know nothing of Tailrace. Each counts up its open accounts, with
// a row of its outbox for each step. Its consumer notes the steps, unless it is paused.
const serviceTables = `
	CREATE TABLE accounts (id text PRIMARY KEY, n integer NOT NULL DEFAULT 0, open boolean NOT NULL DEFAULT true);
	INSERT INTO accounts VALUES ('a'), ('b'), ('c');
	CREATE TABLE inbox (message_id text PRIMARY KEY);
	CREATE TABLE applied (place serial PRIMARY KEY, account text, n integer, consumer text);
	CREATE TABLE pauses (reason text PRIMARY KEY)`

// page is the commands of docs/adopting.md, with the CLI that they call.
type page struct {
	bin      string
	commands []string
	ran      sync.Map
}

func readPage(t *testing.T) *page {
	text, err := os.ReadFile("../../../../docs/adopting.md")
	require.NoError(t, err)
	p := &page{bin: t.TempDir()}
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)\n```").FindAllStringSubmatch(string(text), -1) {
		p.commands = append(p.commands, strings.Split(strings.ReplaceAll(block[1], "\\\n", ""), "\n")...)
	}
	return p
}

// reader follows the page on a database of their own.
type reader struct {
	*page
	t     *testing.T
	db    *sql.DB
	cfg   config.Config
	kafka *testenv.Broker
	// prints is set for a reader who has a migration tool adopt the table.
	prints bool
}

func (p *page) newReader(t *testing.T, kafka *testenv.Broker, tables string) *reader {
	t.Parallel()
	cfg := config.Config{DatabaseURL: testenv.DatabaseURL(t), Kafka: config.Kafka{Brokers: kafka.Addrs}, Logger: testenv.Logger(t)}
	r := &reader{p, t, testenv.Open(t, cfg.DatabaseURL), cfg, kafka, false}
	testenv.Exec(t, r.db, tables)
	return r
}

// run runs the page's commands that match pattern, and answers yes.
func (r *reader) run(pattern string) {
	env := []string{
		"PATH=" + r.bin + string(os.PathListSeparator) + os.Getenv("PATH"), "TAILRACE_DATABASE_URL=" + r.cfg.DatabaseURL,
		"TAILRACE_KAFKA_BROKERS=" + strings.Join(r.kafka.Addrs, ","),
	}
	lines := slices.DeleteFunc(slices.Clone(r.commands), func(line string) bool { return !regexp.MustCompile(pattern).MatchString(line) })
	require.NotEmpty(r.t, lines, "the page has no command like %s", pattern)
	for _, line := range lines {
		r.ran.Store(line, true)
		if strings.HasPrefix(line, "tailrace forward") {
			start(r.t, servers.ProcessConfig{Path: "sh", Args: []string{"-c", "exec " + line}, Env: env})
			continue
		}
		command := exec.CommandContext(r.t.Context(), "sh", "-c", line)
		command.Dir, command.Env, command.Stdin = r.t.TempDir(), append(os.Environ(), env...), strings.NewReader("y\n")
		output, err := command.CombinedOutput()
		r.t.Logf("$ %s\n%s", line, output)
		require.NoError(r.t, err)
		printed, _ := filepath.Glob(filepath.Join(command.Dir, "*.sql"))
		for _, migration := range printed {
			testenv.Exec(r.t, r.db, contentOf(r.t, migration))
		}
	}
}

func contentOf(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func (r *reader) there(table string) {
	r.run(`^tailrace migrate`)
	if r.prints { // a forwarder that starts later takes the table over at once
		r.run(`^tailrace adopt ` + table + ` .*--print`)
		r.run(`^tailrace forward`)
	} else {
		r.run(`^tailrace forward`)
		r.run(`^tailrace adopt ` + table + `( +#.*| --[^u][^>]*)?$`)
	}
	r.run(`^tailrace status`)
}

func (r *reader) back(table string) { r.run(`^tailrace adopt ` + table + ` --undo`) }

// awaitMore waits until a consumer has applied steps that have yet to be written.
func (r *reader) awaitMore(consumer string) {
	written := testenv.Value[int](r.t, r.db, `SELECT max(n) FROM accounts`)
	testenv.Until(r.t, r.db, `SELECT count(DISTINCT account) = 3 FROM applied WHERE n > $1 + 3 AND consumer = $2`, written, consumer)
}

type step struct {
	Account string
	N       int
}

func note(ctx context.Context, tx *app.Tx, s step) error { return noteIn(ctx, tx, s) }

func noteIn(ctx context.Context, tx sqlx.ExecerContext, s step) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO applied (account, n, consumer) VALUES ($1, $2, 'new')`, s.Account, s.N)
	return err
}

func replaceBank(a *app.App) {
	credited := outbox.Define[step]("accounts", "Credited")
	a.Handle("ledger", app.On(credited, note),
		app.AdoptGroup("bank"),
		app.AdoptInbox(`INSERT INTO inbox (message_id) VALUES ($1) ON CONFLICT DO NOTHING`))
}

func replace(topic, group string, with ...app.HandlerOption) func(*app.App) {
	return func(a *app.App) {
		a.Handle(group+"-ledger", append(with, app.AdoptGroup(group), app.AdoptInbox(`INSERT INTO inbox VALUES ($1) ON CONFLICT DO NOTHING`),
			app.OnMessage(topic, "", func(msg *message.Message) ([]*message.Message, error) {
				var s step
				if err := json.Unmarshal(msg.Payload, &s); err != nil {
					return nil, err
				}
				return nil, noteIn(msg.Context(), middleware.Tx(msg.Context()), s)
			}))...)
	}
}

// switchOver takes a running service to Tailrace and back: first its outbox, and then its consumer.
func (r *reader) switchOver(service servers.ProcessConfig, table, topic string, successor func(*app.App)) {
	t := r.t
	service.Env = append(service.Env, serviceEnv(t, r.cfg.DatabaseURL, r.kafka)...)
	process := start(t, service)
	testenv.Until(t, r.db, `SELECT count(*) > 0 FROM applied`)
	r.there(table)
	r.awaitMore("old")
	require.True(t, testenv.Value[bool](t, r.db, `SELECT count(*) > 0 AND bool_and(created_at BETWEEN now() - interval '20 minutes' AND now()) FROM tailrace.events`))

	r.cfg.Roles = []config.Role{config.RoleConsumer}
	a, err := app.New(r.db, r.cfg)
	require.NoError(t, err)
	successor(a)
	stop := testenv.Background(t, a.Run)
	testenv.Exec(t, r.db, `INSERT INTO pauses VALUES ('the handler has its turn')`)
	r.awaitMore("new")
	testenv.Exec(t, r.db, `DELETE FROM pauses`)

	r.back(table)
	require.NoError(t, stop())
	r.awaitMore("old")
	testenv.Exec(t, r.db, `UPDATE accounts SET open = false`)
	testenv.Until(t, r.db, `SELECT bool_and(EXISTS (SELECT FROM applied WHERE account = id AND applied.n = accounts.n)) FROM accounts`)
	require.True(t, process.Running())
	require.Equal(t,
		testenv.Value[pq.StringArray](t, r.db, `SELECT array_agg(id || step ORDER BY id, step) FROM accounts, generate_series(1, n) step`),
		testenv.Value[pq.StringArray](t, r.db, `SELECT array_agg(account || n ORDER BY account, place) FROM applied`))

	// The old relay has sent each account's last step, and none that was written while the table was adopted.
	relayed := map[step]bool{}
	for _, record := range r.kafka.ReadAll(t, topic) {
		var s step
		require.NoError(t, json.Unmarshal(record.Value, &s))
		relayed[s] = relayed[s] || !slices.ContainsFunc(record.Headers, func(h kgo.RecordHeader) bool { return h.Key == "ce_id" })
	}
	last := testenv.Value[int](t, r.db, `SELECT n FROM accounts WHERE id = 'a'`)
	require.True(t, relayed[step{"a", last}])
	require.True(t, slices.ContainsFunc(slices.Collect(maps.Values(relayed)), func(byOldRelay bool) bool { return !byOldRelay }))
}

// byHand is the page for a table that the test writes to itself. unsent lists the steps that its old relay would send.
func (r *reader) byHand(table, topic, insert, unsent string) {
	r.kafka.CreateTopic(r.t, topic, 1)
	write := func(n int) { testenv.Exec(r.t, r.db, fmt.Sprintf(insert, n)) }
	write(1)
	r.there(table)
	write(2)
	for i, record := range r.kafka.Read(r.t, topic, 2) {
		var s step
		require.NoError(r.t, json.Unmarshal(record.Value, &s))
		require.Equal(r.t, i+1, s.N)
	}
	testenv.Until(r.t, r.db, `SELECT count(*) = 2 FROM tailrace.events WHERE status = 'PUBLISHED'`)
	r.back(table)
	write(3)
	require.Equal(r.t, 2, testenv.Value[int](r.t, r.db, `SELECT count(*) FROM tailrace.events`))
	require.Equal(r.t, pq.StringArray{"3"}, testenv.Value[pq.StringArray](r.t, r.db, `SELECT ARRAY(`+unsent+`)`))
}

// With -short, the test writes the rows of the Spring and NestJS programs, which take long to build.
func TestTheManualTakesEachOutboxToTailraceAndBack(t *testing.T) {
	t.Parallel()
	p := readPage(t)
	var builds errgroup.Group
	builds.Go(func() error {
		return build(t.Context(), ".", "go build -o "+p.bin+" ./testdata/watermill", "go -C ../../../.. build -o "+p.bin+" ./cmd/tailrace")
	})
	kafka := testenv.Kafka(t)
	if !testing.Short() {
		builds.Go(func() error {
			return build(t.Context(), "testdata/nestjs", "npm ci --prefer-offline --no-audit --ignore-scripts",
				"env PRISMA_SCHEMA_ENGINE_BINARY=/usr/bin/true CHECKPOINT_DISABLE=1 npm run build")
		})
		builds.Go(func() error { return buildWithMaven(t.Context(), "testdata/spring") })
	}
	require.NoError(t, builds.Wait())

	t.Cleanup(func() {
		for _, line := range p.commands {
			_, ran := p.ran.Load(line)
			require.True(t, ran || t.Failed(), "nothing has run %s", line)
		}
	})
	t.Run("Spring", func(t *testing.T) {
		r := p.newReader(t, kafka, serviceTables+";"+contentOf(t, "testdata/spring/schema.sql"))
		if testing.Short() {
			r.byHand("outbox", "accounts", `INSERT INTO outbox VALUES (DEFAULT, 'Account', 'a', 'Credited', '{"n": %d}', 'INIT', localtimestamp)`,
				`SELECT payload ->> 'n' FROM outbox WHERE status = 'INIT'`)
			return
		}
		kafka.CreateTopic(t, "accounts", partitions)
		java := springBoot(t, "testdata/spring")
		java.Env = []string{"TZ=Europe/Berlin"}
		r.switchOver(java, "outbox", "accounts", replaceBank)
	})
	t.Run("NestJS on Prisma", func(t *testing.T) {
		r := p.newReader(t, kafka, serviceTables+";"+contentOf(t, "testdata/nestjs/schema.sql"))
		if testing.Short() {
			r.byHand("Outbox", "ticket.sold", `INSERT INTO "Outbox" VALUES (gen_random_uuid(), 'ticket.sold', '{"n": %d}')`,
				`SELECT payload ->> 'n' FROM "Outbox" WHERE "processedAt" IS NULL`)
			return
		}
		kafka.CreateTopic(t, "ticket.sold", 1) // its records have no key
		r.switchOver(servers.ProcessConfig{Path: "node", Args: []string{"dist/main.js"}, Dir: "testdata/nestjs"},
			"Outbox", "ticket.sold", replace("ticket.sold", "tickets", app.MessageID(idInBody)))
	})
	t.Run("Watermill", func(t *testing.T) {
		r := p.newReader(t, kafka, serviceTables)
		kafka.CreateTopic(t, "rides", 1)
		r.switchOver(servers.ProcessConfig{Path: filepath.Join(p.bin, "watermill")}, "watermill_forwarder_topic", "rides", replace("rides", "rides"))
	})
	t.Run("Debezium", func(t *testing.T) { // the suite debezium has it with a connector
		r := p.newReader(t, kafka, `CREATE TABLE outboxevent (id uuid PRIMARY KEY, aggregatetype text, aggregateid text, type text, payload jsonb)`)
		r.byHand("outboxevent", "outbox.event.order",
			`DELETE FROM outboxevent; INSERT INTO outboxevent VALUES (gen_random_uuid(), 'order', 'o-1', 'Placed', '{"n": %d}')`, `SELECT payload ->> 'n' FROM outboxevent`)
	})
	// The page has one topic for both ways, so the second has a broker of its own.
	for name, prints := range map[string]bool{"any other": false, "any other, by a migration": true} {
		t.Run(name, func(t *testing.T) {
			broker := kafka
			if prints {
				broker = testenv.FakeKafka(t)
			}
			r := p.newReader(t, broker, `CREATE TABLE mail (id serial PRIMARY KEY, recipient text, body json, sent boolean DEFAULT false)`)
			r.prints = prints
			r.byHand("mail", "mail", `INSERT INTO mail (recipient, body) VALUES ('a', '{"n": %d}')`, `SELECT body ->> 'n' FROM mail WHERE NOT sent`)
		})
	}
}
