package dashboard

import (
	"net/http"

	"github.com/tailrace-go/tailrace/admin"
)

func (h *Handler) routeTrace(r *router) { pageAndAPI(h, r, "trace", h.trace) }

func (h *Handler) trace(r *http.Request) (admin.Trace, error) {
	id, err := idOf(r)
	if err != nil {
		return admin.Trace{}, err
	}
	return h.ops.Trace(r.Context(), id)
}
