package dashboard

import (
	"cmp"
	"encoding/json"
	"net/http"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/internal/peer"
)

// maxIndent is the depth beyond which an event names its cause instead of moving right.
const maxIndent = 4

func (h *Handler) routeTrace(r *router) {
	pageAndAPI(h, r, "trace", h.trace)
	pageAndAPI(h, r, "map", h.serviceMap)
	r.Handle("POST "+peer.Path, api(h.answerPeer)) // it changes nothing: its ids would not fit in an address
}

// tracing is a trace, as its page shows it.
type tracing struct{ admin.Trace }

// Indent is the number of steps by which a row moves right.
func (tracing) Indent(row admin.TraceRow) int { return min(row.Depth, maxIndent) }

// KeyTerm finds the aggregate of a row's event, and no other with its key.
func (tracing) KeyTerm(row admin.TraceRow) string {
	return admin.Aggregate{ID: row.Key, Type: row.AggregateType}.Term()
}

// NewCorrelation is a row's correlation id, unless that only comes from its cause.
func (tracing) NewCorrelation(row admin.TraceRow) string {
	if row.Cause != nil && row.CorrelationID == cmp.Or(row.Cause.CorrelationID, row.Cause.ID) {
		return ""
	}
	return row.CorrelationID
}

// Tone is the style sheet's class for how it ended.
func (t tracing) Tone() string {
	return map[admin.Ending]string{
		admin.EndingStuck: "bad", admin.EndingWaiting: "warn", admin.EndingUnknown: "warn", admin.EndingFinished: "good",
	}[t.Outcome.Ending]
}

func (h *Handler) trace(r *http.Request) (tracing, error) {
	id, err := idOf(r)
	if err != nil {
		return tracing{}, err
	}
	trace, err := h.ops.Trace(r.Context(), id)
	return tracing{trace}, err
}

// answerPeer passes over fields that it does not know, which a later release may send.
func (h *Handler) answerPeer(r *http.Request) (admin.PeerAnswer, error) {
	var q admin.PeerQuestion
	if err := json.NewDecoder(r.Body).Decode(&q); err != nil {
		return admin.PeerAnswer{}, badBody(err)
	}
	return h.ops.AnswerPeer(r.Context(), q)
}
