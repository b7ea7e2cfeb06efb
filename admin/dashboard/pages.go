package dashboard

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/tailrace-go/tailrace/admin"
)

var (
	//go:embed assets
	assets embed.FS
	//go:embed pages
	pageFiles embed.FS
)

// templates are parsed at the first visit, which most processes never get.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(formats).ParseFS(pageFiles, "pages/*.html"))
})

// view is what a page's template is given.
type view[T any] struct {
	Page, Service, Search string
	ReadOnly              bool
	Data                  T
}

// Every page lies directly under the root, so that one relative link suits them all.
func (h *Handler) routePages(mux *http.ServeMux) {
	mux.Handle("GET /assets/{file}", http.FileServerFS(assets))
	mux.Handle("GET /{$}", page(h, "overview", h.overview))
	mux.Handle("GET /trace", page(h, "trace", h.trace))
	mux.Handle("GET /list", page(h, "list", h.list))
	mux.Handle("GET /show", page(h, "show", h.show))
	mux.Handle("GET /audit", page(h, "audit", h.audit))
	for _, m := range []mending{{Action: "replay", do: h.ops.Replay}, {Action: "discard", do: h.ops.Discard}} {
		mend := page(h, "mend", func(r *http.Request) (mending, error) { return h.mend(r, m) })
		mux.Handle("GET /"+m.Action, mend)
		mux.Handle("POST /"+m.Action, mend)
	}
	for _, action := range []string{"pause", "resume"} {
		pause := page(h, "pause", func(r *http.Request) (pausing, error) { return h.pause(r, action) })
		mux.Handle("GET /"+action, pause)
		mux.Handle("POST /"+action, pause)
	}
}

func page[T any](h *Handler, name string, answer func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		search := ""
		if name == "trace" {
			search = r.URL.Query().Get("id")
		}
		data, err := answer(r)
		if err != nil {
			render(w, statusOf(err), view[string]{"error", h.service, search, h.cfg.ReadOnly, err.Error()})
			return
		}
		render(w, http.StatusOK, view[T]{name, h.service, search, h.cfg.ReadOnly, data})
	}
}

func render[T any](w http.ResponseWriter, status int, v view[T]) {
	var html strings.Builder
	if err := templates().ExecuteTemplate(&html, v.Page+".html", v); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	reply(w, status, "text/html; charset=utf-8", html.String())
}

// mending is a replay or a discard: what it would do, or what it did.
type mending struct {
	admin.Result
	Action string
	do     func(context.Context, admin.Filter, admin.Change) (admin.Result, error)
}

// Latest is the time of the latest failure, in microseconds. It tells newcomers from
// as many that have gone. Parked messages are left out, since they keep failing.
func (m mending) Latest() (micros int64) {
	for _, g := range m.Groups {
		if g.State != admin.StateParked {
			micros = max(micros, g.LastAt.UnixMicro())
		}
	}
	return micros
}

// mend makes a dry run for a GET, whose page asks for the POST.
func (h *Handler) mend(r *http.Request, m mending) (mending, error) {
	if h.cfg.ReadOnly {
		return m, errReadOnly
	}
	q, err := queryOf(r, filterNames...)
	filter, errFilter := q.filter()
	if err := cmp.Or(err, errFilter); err != nil {
		return m, err
	}
	if err := r.ParseForm(); err != nil {
		return m, badBody(err)
	}
	change := admin.Change{Actor: h.actor(r), Reason: r.PostForm.Get("reason"), DryRun: r.Method != http.MethodPost}
	shown, _ := strconv.Atoi(r.PostForm.Get("shown")) // if either is missing, nothing was shown
	latest, _ := strconv.ParseInt(r.PostForm.Get("latest"), 10, 64)
	if m.Action == "discard" {
		change.Confirm = func(now admin.Result) bool { return now.Matched <= shown && mending{Result: now}.Latest() <= latest }
	}
	m.Result, err = m.do(r.Context(), filter, change)
	if errors.Is(err, admin.ErrDeclined) {
		return m, refusal{http.StatusConflict, fmt.Sprintf("others match now than the %d that you were shown, so nothing was discarded: go back and reload", shown)}
	}
	return m, err
}
