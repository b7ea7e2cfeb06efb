package dashboard

import (
	"net/http"

	"github.com/tailrace-go/tailrace/admin"
)

// routeUpkeep serves the operations that have no page.
func (h *Handler) routeUpkeep(r *router) {
	r.api("GET", "doctor", api(func(r *http.Request) (admin.Checkup, error) { return h.ops.Doctor(r.Context()) }))
}
