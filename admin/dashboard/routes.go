package dashboard

import (
	"net/http"
	"strings"
)

// routes returns the API and the pages. Each part is in a file of its own. Every page lies
// directly under the root, so that one relative link suits them all.
func (h *Handler) routes() http.Handler {
	r := &router{http.NewServeMux(), map[string][]string{}}
	h.routeOverview(r)
	h.routeTrace(r)
	h.routeLists(r)
	h.routeChanges(r)
	h.routeScheduled(r)
	h.routeSagas(r)
	h.routeAudit(r)
	h.routePause(r)
	h.routeUpkeep(r)

	r.Handle("GET /assets/{file}", http.FileServerFS(assets))
	r.HandleFunc("GET /{page}", func(w http.ResponseWriter, r *http.Request) {
		h.fail(w, r, refusal{http.StatusNotFound, "there is no such page"})
	})
	r.HandleFunc("/api/", func(w http.ResponseWriter, _ *http.Request) {
		replyJSON(w, http.StatusNotFound, apiError{"there is no such operation: GET " +
			strings.Join(r.operations["GET"], ", ") + "; POST " + strings.Join(r.operations["POST"], ", ")})
	})
	return r
}

type router struct {
	*http.ServeMux
	operations map[string][]string // the API's, by method
}

// api serves /api/name.
func (r *router) api(method, name string, handler http.Handler) {
	r.Handle(method+" /api/"+name, handler)
	r.operations[method] = append(r.operations[method], name)
}

// pageAndAPI serves one answer as /name, with the template pages/name.html, and as /api/name.
func pageAndAPI[T any](h *Handler, r *router, name string, answer func(*http.Request) (T, error)) {
	r.Handle("GET /"+name, page(h, name, answer))
	r.api("GET", name, api(answer))
}
