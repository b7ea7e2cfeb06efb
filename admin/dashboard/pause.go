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
		pause := page(h, "pause", func(r *http.Request) (pausing, error) { return h.pause(r, action) })
		r.Handle("GET /"+action, pause)
		r.Handle("POST /"+action, pause)
	}
}

// control is a request to pause or resume a handler.
type control struct {
	Handler string `json:"handler"`
	// For and DryRun are raw, so that null does not pass for absent.
	For    json.RawMessage `json:"for"`
	DryRun json.RawMessage `json:"dry_run"`
	Reason string          `json:"reason"`
}

// apiControl serves the action "pause" or "resume".
func (h *Handler) apiControl(action string) http.HandlerFunc {
	return api(func(r *http.Request) (admin.Result, error) {
		given, err := h.changeBody(r, `{"handler": "payment", "reason": "maintenance"}`)
		if err != nil {
			return admin.Result{}, err
		}
		var body control
		if err := decodeStrictly(given, &body); err != nil {
			return admin.Result{}, err
		}
		dryRun := cmp.Or(string(body.DryRun), "false")
		if dryRun != "true" && dryRun != "false" {
			return admin.Result{}, badRequest("dry_run is %s: give true or false, or leave it out", text.Clip(dryRun, 40))
		}
		change := admin.Change{Actor: h.actor(r), Reason: body.Reason, DryRun: dryRun == "true"}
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

// pausing is a pause or a resume: what it would do, or what it did.
type pausing struct {
	admin.Result
	Action, Handler string
}

// pause makes a dry run for a GET, whose page asks for the POST.
func (h *Handler) pause(r *http.Request, action string) (p pausing, err error) {
	if h.cfg.ReadOnly {
		return p, errReadOnly
	}
	q, err := queryOf(r, "handler")
	if err != nil {
		return p, err
	}
	if err := r.ParseForm(); err != nil {
		return p, badBody(err)
	}
	p.Action, p.Handler = action, strings.TrimSpace(q.Get("handler"))
	change := admin.Change{Actor: h.actor(r), Reason: r.PostForm.Get("reason"), DryRun: r.Method != http.MethodPost}
	if action == "resume" {
		p.Result, err = h.ops.Resume(r.Context(), p.Handler, change)
		return p, err
	}
	var lasts time.Duration
	if typed := strings.TrimSpace(r.PostForm.Get("for")); typed != "" {
		if lasts, err = parseLength(typed); err != nil {
			return p, err
		}
	}
	p.Result, err = h.ops.Pause(r.Context(), p.Handler, lasts, change)
	return p, err
}

// isPaused reports whether a resume would end one of blocks, whose breaker comes last.
func isPaused(blocks []admin.Block) bool {
	return len(blocks) > 0 && blocks[0].Kind != admin.BlockBreaker
}
