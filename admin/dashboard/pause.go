package dashboard

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/internal/text"
)

func (h *Handler) routePause(r *router) {
	for _, action := range []string{"pause", "resume"} {
		r.api("POST", action, h.apiControl(action))
		pause := page(h, "pause", func(r *http.Request) (confirmation, error) { return h.pause(r, action) })
		r.Handle("GET /"+action, pause)
		r.Handle("POST /"+action, pause)
	}
}

// control is a request to pause or resume a handler.
type control struct {
	changeFields
	Handler string `json:"handler"`
	// For is raw, so that null does not pass for absent.
	For json.RawMessage `json:"for"`
}

// apiControl serves the action "pause" or "resume".
func (h *Handler) apiControl(action string) http.HandlerFunc {
	return api(func(r *http.Request) (admin.Result, error) {
		given, err := h.changeBody(r, `{"handler": "payment", "reason": "maintenance"}`)
		if err != nil {
			return admin.Result{}, err
		}
		var body control
		if err := cmp.Or(decodeStrictly(given, &body), checkChangeFields(given)); err != nil {
			return admin.Result{}, err
		}
		change := body.change(h.actor(r))
		var lasts time.Duration
		switch {
		case body.For != nil && action == "resume":
			return admin.Result{}, badRequest(`a resume takes no "for": leave it out`)
		case action == "resume":
			return h.ops.Resume(r.Context(), body.Handler, change)
		case body.For != nil:
			if lasts, err = parseLength(strings.Trim(string(body.For), `"`)); err != nil {
				return admin.Result{}, err
			}
		}
		return h.ops.Pause(r.Context(), body.Handler, lasts, change)
	})
}

func parseLength(typed string) (time.Duration, error) {
	d, err := text.ParsePositiveDuration(typed)
	if err != nil {
		return 0, badRequest("a pause cannot last for %q: %v", text.Clip(typed, 40), err)
	}
	return d, nil
}

// pause serves the page of the action "pause" or "resume".
func (h *Handler) pause(r *http.Request, action string) (confirmation, error) {
	q, err := queryOf(r, "handler", "change")
	if err != nil {
		return confirmation{}, err
	}
	handler := strings.TrimSpace(q.Get("handler"))
	return h.confirm(r, action, q, func(change admin.Change) (_ admin.Result, err error) {
		if action == "resume" {
			return h.ops.Resume(r.Context(), handler, change)
		}
		var lasts time.Duration
		if typed := strings.TrimSpace(r.PostForm.Get("for")); typed != "" {
			if lasts, err = parseLength(typed); err != nil {
				return admin.Result{}, err
			}
		}
		return h.ops.Pause(r.Context(), handler, lasts, change)
	})
}

// isPaused reports whether a resume would end one of blocks, whose breaker comes last.
func isPaused(blocks []admin.Block) bool {
	return len(blocks) > 0 && blocks[0].Kind != admin.BlockBreaker
}
