package dashboard

import (
	"embed"
	"html/template"
	"net/http"
	"strings"
	"sync"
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
	Banner                banner
}

func page[T any](h *Handler, name string, answer func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		data, err := answer(r)
		if err != nil {
			h.fail(w, r, err)
			return
		}
		search := ""
		if name == "trace" {
			search = r.URL.Query().Get("id")
		}
		render(w, http.StatusOK, view[T]{name, h.service, search, h.cfg.ReadOnly, data, h.banner(r, nil)})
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
