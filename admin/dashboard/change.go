package dashboard

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/tailrace-go/tailrace/admin"
)

func (h *Handler) routeChanges(r *router) {
	for _, action := range []stuckAction{{"replay", h.ops.Replay}, {"discard", h.ops.Discard}} {
		r.api("POST", action.name, apiChange(h, action.do))
		confirm := page(h, "confirm", func(r *http.Request) (confirmation, error) { return h.changeStuck(r, action) })
		r.Handle("GET /"+action.name, confirm)
		r.Handle("POST /"+action.name, confirm)
	}
	r.api("POST", "resend", apiChange(h, h.ops.Resend))
}

type stuckAction struct {
	name string
	do   func(context.Context, admin.Filter, admin.Change) (admin.Result, error)
}

// confirmation is the page of a change: its preview until it is made, and then its Outcome.
type confirmation struct {
	admin.Result
	Outcome *admin.Outcome
	Action  string
	Query   query
}

// List is the address of the list that the change was chosen from.
func (c confirmation) List() string {
	from, _ := url.ParseQuery(c.Query.Get("from")) // the list itself refuses what is no filter
	return query{from}.Link("list", "after", from.Get("after"), "before", from.Get("before"))
}

// Cancel is the address of the page that asked for the change.
func (c confirmation) Cancel() string {
	if ids := c.Query.Values["id"]; len(ids) == 1 && !c.Query.Has("from") {
		return query{}.Link("show", "id", ids[0])
	}
	return c.List()
}

func (h *Handler) changeStuck(r *http.Request, action stuckAction) (confirmation, error) {
	q, err := queryOf(r, slices.Concat(filterNames, []string{"all", "from", "change"})...)
	filter, errFilter := q.filter()
	if err := cmp.Or(err, errFilter); err != nil {
		return confirmation{}, err
	}
	filter.All = q.Get("all") == "true"
	// By the confirmation, "2h ago" would be another time.
	for name, t := range map[string]time.Time{"since": filter.Since, "until": filter.Until} {
		if !t.IsZero() {
			q.Set(name, t.UTC().Format(time.RFC3339Nano))
		}
	}
	return h.confirm(r, action.name, q, func(change admin.Change) (admin.Result, error) { return action.do(r.Context(), filter, change) })
}

// confirm gives each change an address of its own. A GET of it shows the preview, with a
// form that posts to it. From then on it shows the outcome, also after a reload or Back.
func (h *Handler) confirm(r *http.Request, action string, q query, do func(admin.Change) (admin.Result, error)) (c confirmation, err error) {
	if h.cfg.ReadOnly {
		return c, errReadOnly
	}
	change := admin.Change{Actor: h.actor(r), ID: q.Get("change")}
	if r.Method == http.MethodPost {
		if err := r.ParseForm(); err != nil {
			return c, badBody(err)
		}
		if change.Reason, change.Preview = r.PostForm.Get("reason"), r.PostForm.Get("preview"); change.Preview == "" {
			return c, badRequest("the form does not say what it showed, so nothing was changed: open it again")
		}
		result, err := do(change)
		return c, cmp.Or[error](err, redirect(q.Link(action, "change", result.ID)))
	}
	if uuid.Validate(change.ID) != nil {
		return c, redirect(q.Link(action, "change", uuid.NewString()))
	}
	c.Action, c.Query = action, q
	outcome, err := h.ops.Outcome(r.Context(), change.ID, admin.Page{Limit: idsOnResult})
	if !errors.Is(err, admin.ErrNotFound) {
		c.Outcome = &outcome
		return c, err
	}
	change.DryRun = true
	c.Result, err = do(change)
	return c, err
}

const idsOnResult = 20
