package dashboard

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/tailrace-go/tailrace/admin"
)

func api[T any](answer func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		value, err := answer(r)
		if err != nil {
			replyJSON(w, statusOf(err), apiError{messageOf(err)})
			return
		}
		replyJSON(w, http.StatusOK, value)
	}
}

// apiChange serves an operation that changes what a filter of type F chooses.
func apiChange[F, R any](h *Handler, change func(context.Context, F, admin.Change) (R, error)) http.HandlerFunc {
	return api(func(r *http.Request) (none R, err error) {
		given, err := h.changeBody(r, `{"filter": {"handler": "stock"}, "dry_run": true}`)
		if err != nil {
			return none, err
		}
		body, err := decodeChange[F](given)
		if err != nil {
			return none, err
		}
		return change(r.Context(), body.Filter, body.change(h.actor(r)))
	})
}

// changeBody reads the body of a request for a change, if that is allowed.
func (h *Handler) changeBody(r *http.Request, example string) ([]byte, error) {
	if h.cfg.ReadOnly {
		return nil, errReadOnly
	}
	// To pass over a misplaced ?dry_run=true would make the change for real.
	if r.URL.RawQuery != "" {
		return nil, badRequest("a change takes no parameters: send a body such as %s", example)
	}
	given, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, badBody(err)
	}
	return given, nil
}

// decodeStrictly refuses an unknown field, and anything after the value.
func decodeStrictly[T any](given []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(given))
	decoder.DisallowUnknownFields()
	if err := cmp.Or(decoder.Decode(into), json.Unmarshal(given, new(json.RawMessage))); err != nil {
		return badBody(err)
	}
	return nil
}

// changeFields are those of every change's body.
type changeFields struct {
	Reason  string `json:"reason"`
	DryRun  bool   `json:"dry_run"`
	Preview string `json:"preview"`
}

func (f changeFields) change(actor string) admin.Change {
	return admin.Change{Actor: actor, Reason: f.Reason, DryRun: f.DryRun, Preview: f.Preview}
}

// checkChangeFields refuses a value that would pass for absent, as a script's unset variable
// does: it would make the change for real, or widen it.
func checkChangeFields(given []byte) error {
	var raw struct {
		DryRun  json.RawMessage `json:"dry_run"`
		Preview json.RawMessage
	}
	switch err := json.Unmarshal(given, &raw); {
	case err != nil:
		return badBody(err)
	case string(raw.DryRun) == "null":
		return badRequest("dry_run is null: give true or false, or leave it out")
	case string(raw.Preview) == "null", string(raw.Preview) == `""`:
		return badRequest("preview is empty: give that of a dry run, which has one if anything matched, or leave it out")
	}
	return nil
}

type changeBody[F any] struct {
	changeFields
	Filter F `json:"filter"`
}

// decodeChange also refuses a part of the filter that would pass for absent.
func decodeChange[F any](given []byte) (body changeBody[F], err error) {
	var raw struct{ Filter map[string]json.RawMessage }
	if err := cmp.Or(decodeStrictly(given, &body), checkChangeFields(given)); err != nil {
		return body, err
	}
	if err := json.Unmarshal(given, &raw); err != nil {
		return body, badBody(err)
	}
	for name, value := range raw.Filter {
		var t time.Time
		if string(value) == `""` || string(value) == "null" || t.UnmarshalJSON(value) == nil && t.IsZero() {
			return body, badRequest("the filter's %s is empty: give it a value, or leave it out", name)
		}
	}
	return body, nil
}
