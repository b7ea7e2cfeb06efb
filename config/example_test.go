package config_test

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/tailrace-go/tailrace/config"
)

// A service reads the variables, and sets in Go what is the same wherever it runs.
func Example() {
	cfg, err := config.FromEnv()
	if err != nil {
		log.Fatal(err)
	}
	cfg.Service = "orders"
	cfg.Handler.Timeout = 5 * time.Second

	fmt.Println(cfg.Service, cfg.Handler.Timeout)
	// Output: orders 5s
}

// A service can offer the settings as flags of its own.
func ExampleConfig_Settings() {
	var cfg config.Config
	flags := flag.NewFlagSet("orders", flag.ContinueOnError)
	for _, s := range cfg.Settings() {
		flags.Func(s.Flag(), s.Help, s.Set)
	}
	if err := flags.Parse([]string{"--kafka-brokers", "a:9092, b:9092", "--inbox-retention", "30d"}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(cfg.Kafka.Brokers, cfg.Retention.Inbox)
	// Output: [a:9092 b:9092] 720h0m0s
}

func ExampleSettingError() {
	_, err := config.Config{Source: "wal"}.Resolve()
	if bad, ok := errors.AsType[*config.SettingError](err); ok {
		fmt.Println(bad.Field)
		fmt.Println(bad)
	}
	// Output:
	// Source
	// TAILRACE_SOURCE (Config.Source) is "wal": choose among polling, cdc, debezium
}
