package dashboard

import (
	"net/http"

	"github.com/tailrace-go/tailrace/admin"
)

func (h *Handler) routeOverview(r *router) {
	r.Handle("GET /{$}", page(h, "overview", h.overview))
	r.api("GET", "status", api(h.overview))
	r.Handle("GET /verdict", page(h, "verdict", func(r *http.Request) (verdictAt, error) { return h.verdict(r.Context()), nil }))
	pageAndAPI(h, r, "handler", h.handler)
}

func (h *Handler) overview(r *http.Request) (admin.Status, error) { return h.status.Do(r.Context()) }

func (h *Handler) handler(r *http.Request) (admin.HandlerReport, error) {
	q, err := queryOf(r, "name")
	if err != nil {
		return admin.HandlerReport{}, err
	}
	return h.ops.Handler(r.Context(), q.Get("name"))
}
