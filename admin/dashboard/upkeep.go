package dashboard

import (
	"cmp"
	"net/http"

	"github.com/tailrace-go/tailrace/admin"
)

// routeUpkeep serves the operations that have no page.
func (h *Handler) routeUpkeep(r *router) {
	r.api("GET", "doctor", api(func(r *http.Request) (admin.Checkup, error) { return h.ops.Doctor(r.Context()) }))
	r.api("GET", "verify", api(h.verify))
	r.api("POST", "erase", apiChange(h, h.ops.Erase))
}

func (h *Handler) verify(r *http.Request) (admin.Verification, error) {
	q, err := queryOf(r, "id", "topic", "key", "since", "until")
	f, errFilter := q.filter()
	if err := cmp.Or(err, errFilter); err != nil {
		return admin.Verification{}, err
	}
	return h.ops.Verify(r.Context(), admin.HistoryFilter{IDs: f.IDs, Topic: f.Topic, Key: f.Key, Since: f.Since, Until: f.Until}, admin.VerifyOptions{})
}
