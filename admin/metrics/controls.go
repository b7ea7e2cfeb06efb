package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tailrace-go/tailrace/internal/consume"
)

// controls has the figures of this process's pauses, breakers, rate limits and caps.
type controls struct {
	errorPauses, breakerOpenings, starts, waited *prometheus.CounterVec
	rateLimit                                    *prometheus.GaugeVec
}

func newControls() *controls {
	return &controls{
		errorPauses:     counter("tailrace_handler_error_pauses_total", "Errors that have asked to pause their whole handler.", "handler"),
		breakerOpenings: counter("tailrace_handler_breaker_openings_total", "Times that the handler's breaker has opened.", "handler"),
		starts:          counter("tailrace_handler_rate_limit_starts_total", "Attempts at a message that the rate limit has let start.", "handler"),
		waited: counter("tailrace_handler_wait_seconds_total",
			"Time for which the handler's workers have waited, by limit: rate or in_flight.", "handler", "limit"),
		rateLimit: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "tailrace_handler_rate_limit_per_second", Help: "The handler's rate limit, for all its instances together.",
		}, []string{"handler"}),
	}
}

func (c *controls) collectors() []prometheus.Collector {
	return []prometheus.Collector{c.errorPauses, c.breakerOpenings, c.starts, c.waited, c.rateLimit}
}

// observer counts the outcomes of a handler's gates. A limit that it lacks gets no series.
func (c *controls) observer(spec consume.Spec) consume.Observer {
	counts := map[consume.Outcome]prometheus.Counter{
		consume.Throttled:     c.errorPauses.WithLabelValues(spec.Name),
		consume.BreakerOpened: c.breakerOpenings.WithLabelValues(spec.Name),
	}
	waits := map[consume.Outcome]prometheus.Counter{}
	if spec.Rate.Count > 0 {
		c.rateLimit.WithLabelValues(spec.Name).Set(float64(spec.Rate.Count) / spec.Rate.Per.Seconds())
		counts[consume.RateLimited] = c.starts.WithLabelValues(spec.Name)
		waits[consume.RateLimited] = c.waited.WithLabelValues(spec.Name, "rate")
	}
	if spec.MaxInFlight > 0 {
		waits[consume.Capped] = c.waited.WithLabelValues(spec.Name, "in_flight")
	}
	return func(outcome consume.Outcome, messages int, took time.Duration) {
		if count, known := counts[outcome]; known {
			count.Add(float64(messages))
		}
		if waited, known := waits[outcome]; known {
			waited.Add(took.Seconds())
		}
	}
}
