package dashboard

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"unicode"

	"github.com/tailrace-go/tailrace/admin"
)

// refusal is a request that this package turns down, with its HTTP status.
type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string { return r.message }

func badRequest(format string, args ...any) error {
	return refusal{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

var errReadOnly = refusal{http.StatusForbidden, "this server is read-only: use the command line, or unset TAILRACE_ADMIN_READ_ONLY"}

// badBody explains why a request's body could not be read.
func badBody(err error) error {
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return refusal{http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over %d bytes: use a filter in place of many ids", maxBodyBytes)}
	}
	return badRequest("the body is not valid: %v", err)
}

func statusOf(err error) int {
	r, refused := errors.AsType[refusal](err)
	switch {
	case refused:
		return r.status
	case errors.Is(err, admin.ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, admin.ErrNotFound):
		return http.StatusNotFound
	}
	return http.StatusServiceUnavailable
}

// messageOf is the text of err without any advice for the command line.
func messageOf(err error) string {
	type hinted interface {
		error
		WithoutCommand() string
	}
	if h, found := errors.AsType[hinted](err); found {
		return strings.Replace(err.Error(), h.Error(), h.WithoutCommand(), 1)
	}
	return err.Error()
}

type apiError struct {
	Error string `json:"error"`
}

// plainRefusal answers a caller that may not have the dashboard's files.
func plainRefusal(w http.ResponseWriter, r *http.Request, status int, message string) {
	if isAPI(r) {
		replyJSON(w, status, apiError{message})
		return
	}
	http.Error(w, message, status)
}

func replyJSON[T any](w http.ResponseWriter, status int, value T) {
	encoded, err := json.Marshal(value)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	reply(w, status, "application/json", string(encoded)+"\n")
}

// reply spells out the characters that would steer a terminal or turn the text
// round. In JSON the spelling means the same; on a page it shows what is there.
func reply(w http.ResponseWriter, status int, contentType, body string) {
	var out strings.Builder
	out.Grow(len(body))
	for _, r := range body {
		if unicode.IsControl(r) && !strings.ContainsRune("\t\r\n", r) || unicode.Is(unicode.Bidi_Control, r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	fmt.Fprint(w, out.String())
}
