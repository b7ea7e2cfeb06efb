package dashboard

import (
	"cmp"
	"mime"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/internal/text"
)

func (h *Handler) routeLists(r *router) {
	pageAndAPI(h, r, "list", h.list)
	pageAndAPI(h, r, "show", h.show)
	r.HandleFunc("GET /payload", h.download)
	r.api("GET", "payload", http.HandlerFunc(h.download))
}

// listing is a page of stuck items, with the parameters that chose it.
type listing struct {
	admin.List
	Query query `json:"-"`
}

// Filtered reports whether anything narrows the list.
func (l listing) Filtered() bool { return slices.ContainsFunc(filterNames, l.Query.Has) }

// First and Last number the items of the page.
func (l listing) First() int { return l.Skipped + 1 }
func (l listing) Last() int  { return l.Skipped + len(l.Items) }

// ChangeLink is the address of a replay or a discard of a group or, with "", of all that the filter matches.
func (l listing) ChangeLink(action, group string) string {
	all := ""
	if group = cmp.Or(group, l.Query.Get("group")); group == "" && !l.Filtered() {
		all = "true"
	}
	return l.Query.Link(action, "group", group, "all", all, "limit", "", "from", l.Query.Encode())
}

func (h *Handler) list(r *http.Request) (listing, error) {
	q, err := queryOf(r, slices.Concat(filterNames, pageNames)...)
	if !isAPI(r) {
		q.dropEmpty()
	} else if q.Get("error") == "" {
		q.Del("error")
	}
	filter, errFilter := q.filter()
	page, errPage := q.page()
	if err := cmp.Or(err, errFilter, errPage); err != nil {
		return listing{}, err
	}
	if q.Has("state") {
		q.Set("state", strings.ToLower(strings.TrimSpace(q.Get("state"))))
	}
	list, err := h.ops.List(r.Context(), filter, page)
	return listing{list, q}, err
}

func (h *Handler) show(r *http.Request) (admin.Details, error) {
	id, err := idOf(r)
	if err != nil {
		return admin.Details{}, err
	}
	return h.ops.Show(r.Context(), id)
}

var unsafeInFileName = regexp.MustCompile(`[^\w-]+`)

// download sends a payload byte for byte, in a form that no browser shows or runs.
func (h *Handler) download(w http.ResponseWriter, r *http.Request) {
	detail, err := h.withPayload(r)
	if err != nil {
		h.fail(w, r, err)
		return
	}
	name := unsafeInFileName.ReplaceAllString(text.Clip(detail.ID, 100), "_") + ".bin"
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.Itoa(len(detail.Payload)))
	_, _ = w.Write(detail.Payload) // the client has gone
}

// withPayload finds a handler's message or, if no handler is named, the first item with the id.
func (h *Handler) withPayload(r *http.Request) (admin.Detail, error) {
	q, err := queryOf(r, "id", "handler")
	if err != nil {
		return admin.Detail{}, err
	}
	details, err := h.ops.Show(r.Context(), q.Get("id"))
	if err != nil {
		return admin.Detail{}, err
	}
	handler := strings.TrimSpace(q.Get("handler"))
	switch i := slices.IndexFunc(details.Items, func(d admin.Detail) bool { return handler == "" || d.Handler == handler }); {
	case i < 0:
		return admin.Detail{}, refusal{http.StatusNotFound, "handler " + strconv.Quote(text.Clip(handler, 100)) + " has no unresolved message with this id"}
	case details.Items[i].Payload == nil:
		return admin.Detail{}, refusal{http.StatusNotFound, "this is a tombstone, which has no payload"}
	default:
		return details.Items[i], nil
	}
}
