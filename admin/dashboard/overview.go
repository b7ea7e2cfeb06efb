package dashboard

import (
	"net/http"

	"github.com/tailrace-go/tailrace/admin"
)

func (h *Handler) routeOverview(r *router) {
	r.Handle("GET /{$}", page(h, "overview", h.overview))
	r.api("GET", "status", api(h.overview))
}

func (h *Handler) overview(r *http.Request) (admin.Status, error) { return h.status.Do(r.Context()) }
