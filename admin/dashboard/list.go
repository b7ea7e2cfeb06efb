package dashboard

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/tailrace-go/tailrace/admin"
)

func (h *Handler) routeLists(r *router) {
	pageAndAPI(h, r, "list", h.list)
	pageAndAPI(h, r, "show", h.show)
	pageAndAPI(h, r, "audit", h.audit)
}

// listing is a page of stuck items, with the parameters that chose it.
type listing struct {
	admin.List
	Query query `json:"-"`
}

func (h *Handler) list(r *http.Request) (listing, error) {
	q, err := queryOf(r, slices.Concat(filterNames, pageNames)...)
	if q.Get("error") == "" {
		q.Del("error") // the page's search box was left empty
	}
	filter, errFilter := q.filter()
	page, errPage := q.page()
	if err := cmp.Or(err, errFilter, errPage); err != nil {
		return listing{}, err
	}
	list, err := h.ops.List(r.Context(), filter, page)
	return listing{list, q}, err
}

func (h *Handler) audit(r *http.Request) (admin.AuditLog, error) {
	q, err := queryOf(r, pageNames...)
	page, errPage := q.page()
	if err := cmp.Or(err, errPage); err != nil {
		return admin.AuditLog{}, err
	}
	return h.ops.Audit(r.Context(), page)
}

func (h *Handler) show(r *http.Request) (admin.Details, error) {
	id, err := idOf(r)
	if err != nil {
		return admin.Details{}, err
	}
	return h.ops.Show(r.Context(), id)
}
