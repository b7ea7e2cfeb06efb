// Package metrics has Tailrace's Prometheus metrics. Figures of work done are
// counted in the process that does it. Figures of work waiting are read from the
// database at each scrape, so they stay true when no forwarder is alive.
//
// It is not part of the public API: package app registers and serves the metrics.
package metrics

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/internal/flight"
)

// scrapeTimeout is below Prometheus's own default of 10 s, so that a silent
// database shows as that and not as a dead process.
const scrapeTimeout = 8 * time.Second

// Collector is a [prometheus.Collector] of every metric. It registers itself nowhere.
type Collector struct {
	process *process
	status  *flight.Call[admin.Status]
	logger  *slog.Logger
}

// New returns a Collector that asks ops for what is waiting. It connects to nothing.
func New(ops *admin.Admin, logger *slog.Logger) *Collector {
	return &Collector{newProcess(), flight.New(scrapeTimeout, ops.Status), logger}
}

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(out chan<- *prometheus.Desc) {
	for _, collector := range c.process.collectors() {
		collector.Describe(out)
	}
	out <- databaseUp
	for _, g := range statusGauges {
		out <- g.desc
	}
}

// Collect implements [prometheus.Collector]. When the database does not answer it
// says so, and leaves the database's figures out: a zero would look like health.
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	status, err := c.status.Do(context.Background())
	out <- prometheus.MustNewConstMetric(databaseUp, prometheus.GaugeValue, oneIf(err == nil))
	if err == nil {
		collectStatus(status, out)
	} else {
		c.logger.Warn("the metrics lack the database's figures", "error", err)
	}
	for _, collector := range c.process.collectors() {
		collector.Collect(out)
	}
}
