package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"
)

// SchemaRegistry is how to reach a schema registry that has Confluent's API.
type SchemaRegistry struct {
	// URL is an http:// or https:// URL, or several with commas between, for the
	// nodes of one registry.
	URL string
	// Username and Password are for basic authentication: with Confluent Cloud, an API
	// key and its secret.
	Username, Password string
	// CAFile holds the PEM certificates to trust, in place of the system's.
	CAFile string
	// CertFile and KeyFile hold this client's PEM certificate chain and its
	// unencrypted key, for mutual TLS. They are read for each new connection.
	CertFile, KeyFile string
	// Timeout bounds each request.
	Timeout time.Duration
	// ReadOnly keeps start-up from registering a schema: it must be there already.
	ReadOnly bool
}

func (r *SchemaRegistry) settings() []Setting {
	return []Setting{
		secretURL("SCHEMA_REGISTRY_URL", "SchemaRegistry.URL", &r.URL,
			"schema registry's URL, such as https://host:8081; several nodes with commas", tidyRegistryURLs),
		verbatim("SCHEMA_REGISTRY_USERNAME", "SchemaRegistry.Username", &r.Username, "user or API key, for basic authentication"),
		password("SCHEMA_REGISTRY_PASSWORD", "SchemaRegistry.Password", &r.Password, "its password or secret"),
		verbatim("SCHEMA_REGISTRY_CA_FILE", "SchemaRegistry.CAFile", &r.CAFile, "PEM file of the authorities to trust; unset, the system's"),
		verbatim("SCHEMA_REGISTRY_CERT_FILE", "SchemaRegistry.CertFile", &r.CertFile, "PEM file of this client's certificate, for mutual TLS"),
		verbatim("SCHEMA_REGISTRY_KEY_FILE", "SchemaRegistry.KeyFile", &r.KeyFile, "PEM file of that certificate's key, not encrypted"),
		duration("SCHEMA_REGISTRY_TIMEOUT", "SchemaRegistry.Timeout", &r.Timeout, 5*time.Second, 100*time.Millisecond, "deadline of each request"),
		toggle("SCHEMA_REGISTRY_READ_ONLY", "SchemaRegistry.ReadOnly", &r.ReadOnly, "register no schema, and stop start-up if one is missing"),
	}
}

func tidyRegistryURLs(s string) (string, error) {
	var urls []string
	for one := range strings.SplitSeq(s, ",") {
		if one = trim(one); one == "" {
			continue
		}
		u, err := url.Parse(one)
		// An @ after the host means that a /, ? or # in the password has ended the host early.
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.ContainsAny(one, "?#") || strings.Contains(u.Path, "@") {
			return s, errors.New("write it as https://host:8081, and give a password in TAILRACE_SCHEMA_REGISTRY_PASSWORD")
		}
		urls = append(urls, strings.TrimRight(u.String(), "/"))
	}
	return strings.Join(urls, ","), nil
}

type safeSchemaRegistry SchemaRegistry

func (r SchemaRegistry) safe() safeSchemaRegistry {
	r.URL, r.Password = hide(r.URL), hide(r.Password)
	return safeSchemaRegistry(r)
}

// Format implements [fmt.Formatter], and hides the secrets.
func (r SchemaRegistry) Format(f fmt.State, verb rune) { format(f, verb, r.safe()) }

// MarshalJSON hides the secrets.
func (r SchemaRegistry) MarshalJSON() ([]byte, error) { return json.Marshal(r.safe()) }

// MarshalText hides the secrets.
func (r SchemaRegistry) MarshalText() ([]byte, error) { return asText(r.safe()) }
