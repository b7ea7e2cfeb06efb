package dashboard

import (
	"errors"
	"net/http"
	"strings"
)

// redirect is an answer that sends the browser to a relative address.
type redirect string

func (r redirect) Error() string { return "see " + string(r) }

// failure is what the error page is given.
type failure struct {
	Heading, Message string
	// Advice follows the message, and TraceID is an id that a trace may know more of.
	Advice, TraceID string
}

// fail answers with err, as the API or as a page.
func (h *Handler) fail(w http.ResponseWriter, r *http.Request, err error) {
	if to, ok := errors.AsType[redirect](err); ok {
		w.Header().Set("Location", string(to)) // http.Redirect would resolve it without the prefix
		w.WriteHeader(http.StatusSeeOther)
		return
	}
	status := statusOf(err)
	if isAPI(r) {
		replyJSON(w, status, apiError{messageOf(err)})
		return
	}
	f, id, search := failure{Message: messageOf(err)}, r.URL.Query().Get("id"), ""
	if r.URL.Path == "/trace" {
		search = id
	}
	switch posted := r.Method == http.MethodPost; {
	case status == http.StatusServiceUnavailable && posted:
		f.Heading, f.Advice = "The change did not finish", "Reload this page to go on with it. Nothing is changed twice."
	case status == http.StatusServiceUnavailable:
		f.Heading, f.Advice = "This page cannot be loaded now", "It reloads by itself as soon as it can."
	case posted:
		f.Heading, f.Advice = "The change was refused", "Go back to correct it."
	case status == http.StatusForbidden:
		f.Heading = "This page is not allowed"
	case status == http.StatusNotFound:
		if f.Heading = "Not found"; search == "" && r.URL.Path != "/change" {
			f.TraceID = id
		}
	default:
		f.Heading, f.Advice = "This page cannot show that", "Go back to correct it."
	}
	render(w, status, view[failure]{"error", h.service, search, h.cfg.ReadOnly, f, h.banner(r, err)})
}

func isAPI(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/api/") }
