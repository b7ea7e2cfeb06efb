package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/servers"
)

const brokerCount = 3

// rig is the servers and processes of one run.
type rig struct {
	options
	out   io.Writer
	logs  string
	began time.Time
	stops []func()

	*database             // the publishers'
	consuming             *database
	kafka                 *servers.Kafka
	forwarders, consumers []*node
	writers               *writers
	writersLink           *servers.Proxy

	cluster *kadm.Client

	ledger          ledger
	applied         progress
	injected        atomic.Int64
	undone          map[string]bool // the ids of events whose commit was lost on purpose
	restAfter       time.Duration
	replayed        int
	grown           []string // a topic for each partition that was added
	longestRecovery time.Duration
}

func (r *rig) say(format string, args ...any) {
	fmt.Fprintf(r.out, "%6.1fs  %s\n", time.Since(r.began).Seconds(), fmt.Sprintf(format, args...))
}

func (r *rig) announce(fault string) { r.say("fault %d: %s", r.injected.Add(1), fault) }

func (r *rig) nodes() []*node { return slices.Concat(r.forwarders, r.consumers) }

// start brings everything up. The caller must call stop, even if it fails.
func (r *rig) start(ctx context.Context) error {
	r.say("starting two PostgreSQL servers and %d Apache Kafka %s brokers", brokerCount, servers.KafkaVersion)
	for _, stage := range []func(context.Context) error{r.startDatabases, r.startKafka, r.startWriters, r.startNodes} {
		if err := stage(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) stop() {
	for _, stop := range slices.Backward(r.stops) {
		stop()
	}
}

func (r *rig) onStop(stop func()) { r.stops = append(r.stops, stop) }

// keepLog saves the end of a server's log, which goes with the server's data.
func (r *rig) keepLog(name string, tail func() string) {
	r.onStop(func() {
		if err := os.WriteFile(filepath.Join(r.logs, name+".log"), []byte(tail()), 0o600); err != nil {
			r.say("cannot keep the log of %s: %v", name, err)
		}
	})
}

func (r *rig) startKafka(ctx context.Context) (err error) {
	r.kafka, err = servers.StartKafka(ctx, servers.KafkaConfig{Brokers: brokerCount, Proxied: true, Properties: map[string]string{
		// A broker that is back soon leads again, so that its next fault matters.
		"leader.imbalance.check.interval.seconds": "5",
	}})
	if err != nil {
		return err
	}
	r.onStop(r.kafka.Stop)
	for id, b := range r.kafka.Nodes() {
		r.keepLog(fmt.Sprint("broker-", id), b.LogTail)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(r.kafka.Addrs()...), kgo.MetadataMinAge(pollPause), kgo.DisableClientMetrics())
	if err != nil {
		return err
	}
	r.onStop(client.Close)
	r.cluster = kadm.NewClient(client)
	for topic, count := range partitions {
		if _, err := r.cluster.CreateTopic(ctx, count, brokerCount, map[string]*string{"min.insync.replicas": new("2")}, topic); err != nil {
			return fmt.Errorf("create topic %s: %w", topic, err)
		}
	}
	return nil
}

func (r *rig) startWriters(context.Context) error {
	link, url, err := r.newLink(r.database)
	if err != nil {
		return err
	}
	cfg := service{Role: config.RolePublisher, DatabaseURL: url}.config()
	db, err := app.Open(cfg)
	if err != nil {
		return err
	}
	r.onStop(func() { _ = db.Close() })
	publisher, err := app.New(db, cfg)
	r.writers, r.writersLink = &writers{app: publisher, db: db, ledger: &r.ledger, rate: r.rate}, link
	return err
}

func (r *rig) startNodes(context.Context) error {
	brokers := map[string]string{}
	for _, b := range r.kafka.Nodes() {
		brokers[b.Addr()] = b.Proxy().Target()
	}
	for role, group := range map[config.Role]*[]*node{config.RoleForwarder: &r.forwarders, config.RoleConsumer: &r.consumers} {
		d, source := r.database, r.source
		if role == config.RoleConsumer {
			d, source = r.consuming, config.SourcePolling
		}
		for i := range 2 {
			link, url, err := r.newLink(d)
			if err != nil {
				return err
			}
			n, err := newNode(fmt.Sprint(role, "-", i), r.logs, link,
				service{Role: role, Source: source, DatabaseURL: url, Brokers: brokers, Sabotage: r.sabotage})
			if err != nil {
				return err
			}
			r.onStop(func() { n.process.Kill() })
			*group = append(*group, n)
		}
	}
	return nil
}
