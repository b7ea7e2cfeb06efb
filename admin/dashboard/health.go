package dashboard

import (
	"fmt"
	"net/http"
	"time"
)

// readyTimeout is how long the database gets to answer a readiness probe.
const readyTimeout = 2 * time.Second

// Stopping makes /readyz fail from now on, so that a load balancer sends no more
// work. Everything else is served as before.
func (h *Handler) Stopping() { h.stopping.Store(true) }

// healthz depends on nothing: no outage is fixed by restarting the process.
func healthz(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }

// readyz leaves the broker out, since publishing needs only the database. The
// error stays in the log, because anyone may ask.
func (h *Handler) readyz(w http.ResponseWriter, r *http.Request) {
	if h.stopping.Load() {
		http.Error(w, "stopping", http.StatusServiceUnavailable)
		return
	}
	if _, err := h.ping.Do(r.Context()); err != nil {
		h.logger.Warn("not ready: the database does not answer", "error", err)
		http.Error(w, "the database does not answer", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}
