package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/tailrace-go/tailrace/admin"
)

func (h *Handler) routeChanges(r *router) {
	r.api("POST", "replay", apiChange(h, h.ops.Replay))
	r.api("POST", "discard", apiChange(h, h.ops.Discard))
	r.api("POST", "resend", apiChange(h, h.ops.Resend))
	for _, m := range []mending{{Action: "replay", do: h.ops.Replay}, {Action: "discard", do: h.ops.Discard}} {
		mend := page(h, "mend", func(r *http.Request) (mending, error) { return h.mend(r, m) })
		r.Handle("GET /"+m.Action, mend)
		r.Handle("POST /"+m.Action, mend)
	}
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
