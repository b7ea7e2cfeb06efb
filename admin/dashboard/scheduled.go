package dashboard

import (
	"context"
	"net/http"

	"github.com/tailrace-go/tailrace/admin"
)

func (h *Handler) routeScheduled(r *router) {
	pageAndAPI(h, r, "scheduled", h.scheduled)
	for name, do := range map[string]scheduledAction{"send": h.ops.SendScheduled, "cancel": h.ops.CancelScheduled} {
		r.api("POST", name, apiChange(h, do))
		confirm := page(h, "unschedule", func(r *http.Request) (scheduledChange, error) { return h.changeScheduled(r, name, do) })
		r.Handle("GET /"+name, confirm)
		r.Handle("POST /"+name, confirm)
	}
}

type scheduledAction = func(context.Context, admin.ScheduledFilter, admin.Change) (admin.Result, error)

type scheduledList struct {
	admin.ScheduledList
	Query query `json:"-"`
}

func (h *Handler) scheduled(r *http.Request) (list scheduledList, err error) {
	if list.Query, err = queryOf(r, "name", "topic", "key", "after", "limit"); err != nil {
		return list, err
	}
	list.Query.dropEmpty()
	page, err := list.Query.page()
	if err != nil {
		return list, err
	}
	filter := admin.ScheduledFilter{Names: list.Query.Values["name"], Topic: list.Query.Get("topic"), Key: list.Query.Get("key")}
	list.ScheduledList, err = h.ops.Scheduled(r.Context(), filter, page)
	return list, err
}

// scheduledChange is the page that sends or cancels one event. It goes by the id, so an
// event that has replaced the listed one is left alone.
type scheduledChange struct {
	confirmation
	Events []admin.ScheduledEvent
}

func (h *Handler) changeScheduled(r *http.Request, action string, do scheduledAction) (c scheduledChange, _ error) {
	q, err := queryOf(r, "id", "change")
	if err != nil {
		return c, err
	}
	filter := admin.ScheduledFilter{Names: []string{q.Get("id")}}
	c.confirmation, err = h.confirm(r, action, q, func(change admin.Change) (admin.Result, error) { return do(r.Context(), filter, change) })
	if err != nil || c.Outcome != nil {
		return c, err
	}
	list, err := h.ops.Scheduled(r.Context(), filter, admin.Page{})
	c.Events = list.Events
	return c, err
}
