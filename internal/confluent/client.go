package confluent

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/certs"
	"github.com/tailrace-go/tailrace/internal/schemas"
	"github.com/tailrace-go/tailrace/internal/text"
)

// maxSchemaBytes bounds an answer, and a schema together with its references.
const maxSchemaBytes = 4 << 20

// Client is a registry, and the schemas that it has given. It is safe for concurrent use.
type Client struct {
	cfg config.SchemaRegistry
	api *sr.Client

	mu      sync.RWMutex
	lookups map[schemaID]*lookup
}

// Format prints only a name: the fields hold secrets.
func (*Client) Format(f fmt.State, _ rune) { fmt.Fprint(f, "confluent.Client") }

// NewClient takes resolved settings. It connects to nothing.
func NewClient(cfg config.SchemaRegistry) (*Client, error) {
	if cfg.URL == "" {
		return nil, schemas.ErrNoURL
	}
	files := certs.Files{CA: cfg.CAFile, Cert: cfg.CertFile, Key: cfg.KeyFile, Variable: "SCHEMA_REGISTRY", Field: "SchemaRegistry"}
	secure := &tls.Config{}
	if err := files.Load(secure); err != nil {
		return nil, err
	}
	if len(secure.Certificates) > 0 {
		secure.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			var renewed tls.Config
			if err := files.Load(&renewed); err != nil {
				return nil, err
			}
			return &renewed.Certificates[0], nil
		}
	}
	// Requests are rare, and a client with no idle connection needs no Close.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: secure, DisableKeepAlives: true}
	options := []sr.ClientOpt{sr.URLs(strings.Split(cfg.URL, ",")...), sr.UserAgent("tailrace"), sr.HTTPClient(&http.Client{
		Transport: boundedAnswers{transport}, Timeout: cfg.Timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	})}
	if cfg.Username != "" || cfg.Password != "" {
		options = append(options, sr.BasicAuth(cfg.Username, cfg.Password))
	}
	api, err := sr.NewClient(options...)
	return &Client{cfg: cfg, api: api, lookups: map[schemaID]*lookup{}}, err
}

type boundedAnswers struct{ http.RoundTripper }

func (t boundedAnswers) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxSchemaBytes)
	}
	return response, err
}

// isUnknown reports whether the registry itself has said that it has no such thing. A
// plain 404 is that of a proxy or of a wrong URL.
func isUnknown(err error) bool {
	answer, ok := errors.AsType[*sr.ResponseError](err)
	return ok && answer.StatusCode == http.StatusNotFound &&
		(answer.ErrorCode == sr.ErrSchemaNotFound.Code || answer.ErrorCode == sr.ErrSubjectNotFound.Code || answer.ErrorCode == sr.ErrVersionNotFound.Code)
}

func statusOf(err error) int {
	if answer, ok := errors.AsType[*sr.ResponseError](err); ok {
		return answer.StatusCode
	}
	return 0
}

// explain adds the fix to a request's error. It leaves out an answer's body unless that
// is a registry's own message: a proxy's page can echo the request, credentials and all.
func explain(err error) error {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("%w: check the URL's host, and TAILRACE_SCHEMA_REGISTRY_CA_FILE", err)
	}
	answer, ok := errors.AsType[*sr.ResponseError](err)
	if !ok {
		return err
	}
	status := fmt.Sprintf("it answered %d %s", answer.StatusCode, http.StatusText(answer.StatusCode))
	switch {
	case answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden:
		return errors.New(status + ": check TAILRACE_SCHEMA_REGISTRY_USERNAME and TAILRACE_SCHEMA_REGISTRY_PASSWORD, and that user's privileges")
	case answer.StatusCode < http.StatusBadRequest || answer.StatusCode == http.StatusNotFound && !isUnknown(err):
		return errors.New(status + ": check TAILRACE_SCHEMA_REGISTRY_URL")
	case answer.ErrorCode != 0:
		return errors.New(status + ": " + text.Clip(answer.Message, 1000))
	}
	return errors.New(status)
}
