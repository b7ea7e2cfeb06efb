package metrics_test

import (
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
)

// A service that serves metrics already adds Tailrace's to its own registry.
func Example() {
	cfg := config.Config{DatabaseURL: "postgres://localhost/shop"}
	db, err := app.Open(cfg)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	a, err := app.New(db, cfg)
	if err != nil {
		log.Fatal(err)
	}

	registry := prometheus.NewRegistry()
	err = registry.Register(a.Metrics())
	fmt.Println(err)
	// Output: <nil>
}
