// Package dashboard serves an operator over HTTP: the probes /healthz, /readyz and
// /metrics, a JSON API under /api/, and the dashboard at /.
//
// Every link in it is relative, so that it can be mounted under any prefix.
//
// It is not part of the public API: get the handler from App.AdminHandler.
package dashboard

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/flight"
	"github.com/tailrace-go/tailrace/internal/store"
)

const (
	// readTimeout is for a pool that ignores the store's own, shorter timeout.
	readTimeout   = 30 * time.Second
	changeTimeout = 5 * time.Minute
	// maxBodyBytes has room for the preview of the largest change.
	maxBodyBytes = 8 << 20
)

// Handler is the probes, the API and the dashboard. Config.Admin says who may use it.
type Handler struct {
	cfg      config.Admin
	service  string
	logger   *slog.Logger
	ops      *admin.Admin
	ping     *flight.Call[struct{}]
	status   *flight.Call[admin.Status] // shared by every open dashboard
	stopping atomic.Bool
	mux      *http.ServeMux
}

// New returns a Handler whose /metrics has metrics and those of the Go runtime. It
// connects to nothing. It refuses an address off loopback with no credentials.
// cfg must be resolved.
func New(s *store.Store, cfg config.Config, ops *admin.Admin, metrics prometheus.Collector) (*Handler, error) {
	if err := checkAccess(cfg.Admin); err != nil {
		return nil, err
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if err := registry.Register(metrics); err != nil {
		return nil, err
	}
	h := &Handler{
		cfg: cfg.Admin, service: cfg.Service, logger: cfg.Logger, ops: ops, mux: http.NewServeMux(),
		ping:   flight.New(readyTimeout, func(ctx context.Context) (struct{}, error) { return struct{}{}, s.Ping(ctx) }),
		status: flight.New(store.Timeout, ops.Status),
	}
	h.mux.HandleFunc("GET /healthz", healthz)
	h.mux.HandleFunc("GET /readyz", h.readyz)
	h.mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	if !h.cfg.ProbesOnly {
		h.mux.Handle("/", h.guard(bounded(h.routes())))
	}
	return h, nil
}

// ServeHTTP implements [http.Handler].
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if !strings.HasPrefix(r.URL.Path, "/") { // a prefix was stripped with its slash
		r = r.Clone(r.Context())
		r.URL.Path, r.URL.RawPath = "/"+r.URL.Path, ""
	}
	h.mux.ServeHTTP(w, r)
}

// bounded limits a request's body and its time.
func bounded(next http.Handler) http.Handler {
	reads := http.TimeoutHandler(next, readTimeout, `{"error":"the database gave no answer within `+readTimeout.String()+`"}`)
	changes := http.MaxBytesHandler(next, maxBodyBytes)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost && r.URL.Path != "/api/verify" {
			w.Header().Set("Content-Type", "application/json") // for that error: an answer sets its own
			reads.ServeHTTP(w, r)
			return
		}
		// No TimeoutHandler here: the caller must hear how much was changed.
		ctx, cancel := context.WithTimeout(r.Context(), changeTimeout)
		defer cancel()
		changes.ServeHTTP(w, r.WithContext(ctx))
	})
}
