// Package peer reads the list of other services that a trace asks, and reaches them.
//
// Invariant: an address comes from the settings alone, and no Failure or error of Parse
// holds any part of one, or of what a peer said.
package peer

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tailrace-go/tailrace/internal/text"
)

// maxPeers bounds the connections of one trace.
const maxPeers = 50

// Peer is another service: its admin listener, or its database.
type Peer struct {
	Name string
	// Schema is set for a database.
	Schema string
	url    *url.URL
}

// Format prints only the name: the address holds a secret.
func (p Peer) Format(f fmt.State, _ rune) { fmt.Fprint(f, p.Name) }

// DatabaseURL is the URL of a peer that has a Schema.
func (p Peer) DatabaseURL() string { return p.url.String() }

var (
	// An entry ends where the next begins, since a database's URL can hold commas.
	entryStart = regexp.MustCompile(`(?:^|[\s,;])([\w.-]+)\s*=\s*["']?(\w+://)`)
	schemaName = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,62}$`)
	errForm    = errors.New("write each as name=URL, such as billing=https://TOKEN@billing:9090 or " +
		"stock=postgres://user:password@host/database, with special characters percent-encoded")
)

const separators = " \t\r\n,;"

// Parse reads entries of the form name=URL, between commas, semicolons or spaces.
func Parse(list string) (peers []Peer, _ error) {
	list = strings.Trim(list, separators)
	starts := entryStart.FindAllStringSubmatchIndex(list, maxPeers+1)
	switch {
	case list != "" && (len(starts) == 0 || starts[0][0] > 0):
		return nil, errForm
	case len(starts) > maxPeers:
		return nil, fmt.Errorf("give at most %d peers", maxPeers)
	}
	for i, at := range starts {
		end := len(list)
		if i+1 < len(starts) {
			end = starts[i+1][0]
		}
		p, err := parseOne(list[at[2]:at[3]], strings.TrimRight(list[at[4]:end], separators+`"'`))
		if j := slices.IndexFunc(peers, func(o Peer) bool { return o.Name == p.Name }); j >= 0 {
			err = fmt.Errorf("it has the name of peer %d: give each its own", j+1)
		}
		if err != nil {
			return nil, fmt.Errorf("peer %d: %w", i+1, err)
		}
		peers = append(peers, p)
	}
	return peers, nil
}

func parseOne(name, address string) (Peer, error) {
	if err := text.CheckName(name); err != nil {
		return Peer{}, fmt.Errorf("its name is not legal: %w", err)
	}
	u, err := url.Parse(address)
	// An @ after the host means that a /, ? or # in the password has ended the host early.
	// A second URL is one whose name was left out.
	if err != nil || strings.ContainsAny(address, " #") || strings.Count(address, "://") > 1 || strings.Contains(u.EscapedPath()+u.RawQuery, "@") {
		return Peer{}, errForm
	}
	switch u.Scheme {
	case "http", "https":
		if u.Hostname() == "" || strings.ContainsAny(u.Host+u.Path, ",;") || u.RawQuery != "" {
			return Peer{}, errForm
		}
		return Peer{Name: name, url: u}, nil
	case "postgres", "postgresql":
		options, err := url.ParseQuery(u.RawQuery)
		if err != nil {
			return Peer{}, errForm
		}
		schema := cmp.Or(strings.ToLower(options.Get("schema")), "tailrace")
		if !schemaName.MatchString(schema) {
			return Peer{}, errors.New("its schema is not legal: use up to 63 letters, digits and underscores")
		}
		options.Del("schema")
		u.RawQuery = strings.ReplaceAll(options.Encode(), "+", "%20")
		return Peer{Name: name, Schema: schema, url: u}, nil
	}
	return Peer{}, errForm
}
