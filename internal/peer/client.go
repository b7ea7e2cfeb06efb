package peer

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// Path is where an admin listener answers its peers.
const Path = "/api/peer"

// The limits of an answer. Each value takes more memory than its JSON, so they are counted too.
const (
	maxAnswerBytes  = 8 << 20
	maxAnswerValues = 250_000
)

// Failure is why a peer gave no answer, in words that are safe to show.
type Failure string

func (f Failure) Error() string { return string(f) }

// Failures that a peer's database can have too.
const (
	ErrOlder   Failure = "it runs an older release: upgrade it, or trace there"
	ErrGarbled Failure = "its answer is not Tailrace's: check that the address is its dashboard's"
	ErrRefused Failure = "it refused the credentials: check them in TAILRACE_ADMIN_PEERS"
)

// Client asks one peer's admin listener.
type Client struct {
	peer Peer
	// A bare transport follows no redirect, and uses no proxy from the environment.
	transport http.Transport
}

// NewClient connects to nothing.
func NewClient(p Peer) *Client { return &Client{peer: p} }

// Close ends its connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Ask posts question, and decodes the answer. An error that is no Failure may hold the address.
func Ask[Answer, Question any](ctx context.Context, c *Client, question Question) (answer Answer, _ error) {
	body, err := json.Marshal(question)
	if err != nil {
		return answer, err
	}
	address := c.peer.url.JoinPath(Path)
	address.User = nil
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	request.Header.Set("Content-Type", "application/json")
	name := c.peer.url.User.Username()
	if password, _ := c.peer.url.User.Password(); name != "" && password != "" {
		request.SetBasicAuth(name, password)
	} else if token := name + password; token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes+1))
	switch {
	case err != nil:
		return answer, err
	case response.StatusCode != http.StatusOK:
		return answer, refusal(response.StatusCode, string(body))
	case len(body) > maxAnswerBytes || bytes.Count(body, []byte(",")) > maxAnswerValues:
		return answer, Failure("its answer is too large: trace one event's id")
	case json.Unmarshal(body, &answer) != nil:
		return answer, ErrGarbled
	}
	return answer, nil
}

func refusal(status int, body string) Failure {
	switch {
	case status == http.StatusUnauthorized:
		return ErrRefused
	case status == http.StatusForbidden:
		return "it denied access: check the credentials, and that its TAILRACE_ADMIN_HOSTS has this address"
	case status == http.StatusNotFound && strings.HasPrefix(body, `{"error":"there is no such operation`):
		return ErrOlder
	case status == http.StatusNotFound:
		return "it has no API at that address: check the path, and that TAILRACE_ADMIN_PROBES_ONLY is off there"
	case status/100 == 3:
		return "it answered with a redirect, which is never followed: give its final address, with credentials"
	}
	return Failure(fmt.Sprintf(`it answered with status %d: run "tailrace doctor" there`, status))
}
