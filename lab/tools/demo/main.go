// Command demo runs the order service on private servers, places one order, signs one user up and
// shows what became of each. It is what "make demo" starts.
//
// Given TAILRACE_DATABASE_URL or TAILRACE_KAFKA_BROKERS, it uses those servers.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/broker/amqp"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/forwarder/cdc"
	"github.com/tailrace-go/tailrace/handlers"
	"github.com/tailrace-go/tailrace/lab/servers"
)

const usage = `Usage: demo

Runs the order service on a private PostgreSQL and an in-process Kafka, until Ctrl-C. It places
an order, signs a user up, and shows what became of each. It takes no arguments.

  TAILRACE_DATABASE_URL    use this PostgreSQL
  TAILRACE_KAFKA_BROKERS   use this Kafka, or with TAILRACE_RABBITMQ_URL, that RabbitMQ
  ORDERS_ADDR              where the service listens (default 127.0.0.1:8080)
  TAILRACE_ADMIN_ADDR      where the dashboard listens (default: a free port)
`

// The service's deadlines, short enough to watch.
const (
	payWithin  = time.Minute
	couponLife = 4 * time.Second
)

func main() {
	flags := flag.NewFlagSet("demo", flag.ExitOnError)
	flags.Usage = func() { fmt.Print(usage) }
	_ = flags.Parse(os.Args[1:]) // it exits on an error, and after -h
	if flags.NArg() > 0 {
		flags.Usage()
		os.Exit(2)
	}
	// Neither a second Ctrl-C, a closed terminal nor a closed pipe may cut the clean-up short.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	slog.SetLogLoggerLevel(slog.LevelWarn)
	if err := run(ctx, os.Stdout); err != nil && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
	fmt.Println("\nThe demo has stopped, and what it started is gone.")
}

func run(ctx context.Context, out io.Writer) error {
	cfg, err := config.FromEnv()
	if err != nil {
		return err
	}
	listener, err := handlers.Listen(os.Getenv("ORDERS_ADDR"))
	if err != nil {
		return err
	}
	defer listener.Close()
	guide := tour{out: out, serviceURL: "http://" + listener.Addr().String()}

	if cfg.DatabaseURL == "" {
		fmt.Fprintln(out, "Starting a private PostgreSQL.")
		postgres, err := servers.StartPostgres(ctx, servers.PostgresConfig{})
		if err != nil {
			return err
		}
		defer postgres.Stop()
		cfg.DatabaseURL, guide.privateDatabase = postgres.URL("postgres"), true
	}
	if len(cfg.Kafka.Brokers) == 0 && cfg.RabbitMQ.URL == "" {
		fmt.Fprintln(out, "Starting an in-process broker that speaks Kafka's protocol.")
		kafka, err := servers.StartFakeKafka(kfake.BrokerConfigs(map[string]string{"min.insync.replicas": "2"}))
		if err != nil {
			return err
		}
		defer kafka.Close()
		cfg.Kafka.Brokers = kafka.ListenAddrs()
	}
	if cfg.Admin.Addr == "" {
		port, err := servers.FreePort()
		if err != nil {
			return err
		}
		cfg.Admin.Addr = net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
	}
	if guide.cfg, err = cfg.Resolve(); err != nil {
		return err
	}

	service := handlers.Service{
		Payments: handlers.LocalPayments{}, Notifier: handlers.LocalNotifier{}, CRM: handlers.LocalCRM{},
		PayWithin: payWithin, CouponLife: couponLife,
	}
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return service.Run(ctx, listener, cfg, app.WithCDC(cdc.New), app.WithRabbitMQ(amqp.New)) })
	parts.Go(func() error { return guide.give(ctx) })
	return parts.Wait()
}
