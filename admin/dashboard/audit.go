package dashboard

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/tailrace-go/tailrace/admin"
)

func (h *Handler) routeAudit(r *router) {
	pageAndAPI(h, r, "audit", h.audit)
	pageAndAPI(h, r, "change", h.outcome)
}

// auditing is a page of the audit log, with the parameters that chose it.
type auditing struct {
	admin.AuditLog
	Query query `json:"-"`
}

func (h *Handler) audit(r *http.Request) (auditing, error) {
	q, err := queryOf(r, slices.Concat(pageNames, []string{"search"})...)
	q.dropEmpty()
	page, errPage := q.page()
	if err := cmp.Or(err, errPage); err != nil {
		return auditing{}, err
	}
	log, err := h.ops.SearchAudit(r.Context(), q.Get("search"), page)
	return auditing{log, q}, err
}

func (h *Handler) outcome(r *http.Request) (admin.Outcome, error) {
	q, err := queryOf(r, slices.Concat(pageNames, []string{"id"})...)
	page, errPage := q.page()
	if err := cmp.Or(err, errPage); err != nil {
		return admin.Outcome{}, err
	}
	return h.ops.Outcome(r.Context(), q.Get("id"), page)
}
