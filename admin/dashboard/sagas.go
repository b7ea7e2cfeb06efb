package dashboard

import (
	"net/http"

	"github.com/tailrace-go/tailrace/admin"
)

func (h *Handler) routeSagas(r *router) { pageAndAPI(h, r, "sagas", h.sagas) }

type sagaList struct {
	admin.SagaList
	Query query `json:"-"`
}

func (h *Handler) sagas(r *http.Request) (list sagaList, err error) {
	if list.Query, err = queryOf(r, append([]string{"handler", "id"}, pageNames...)...); err != nil {
		return list, err
	}
	if len(list.Query.Values["id"]) > 1 {
		return list, badRequest("id is given more than once: give one")
	}
	page, err := list.Query.page()
	if err != nil {
		return list, err
	}
	list.SagaList, err = h.ops.Sagas(r.Context(), admin.SagaFilter{Handler: list.Query.Get("handler"), ID: list.Query.Get("id")}, page)
	return list, err
}
