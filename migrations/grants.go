package migrations

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
)

// RoleKind is the work that a PostgreSQL role is to do.
type RoleKind string

// The kinds of role. None of them can change the schema.
const (
	// Publisher stores events, from Go or from SQL, and can read none.
	Publisher RoleKind = "publisher"
	// Forwarder sends events from any source, cleans up and serves metrics.
	Forwarder RoleKind = "forwarder"
	// Consumer runs handlers, publishes, cleans up and serves metrics.
	Consumer RoleKind = "consumer"
	// Operator does all that package admin and the dashboard do.
	Operator RoleKind = "operator"
	// Viewer does the part of that which changes nothing, and serves metrics.
	Viewer RoleKind = "viewer"
)

var quotedName = regexp.MustCompile(`^"((?:[^"]|"")*)"$`)

// Grants returns the SQL that gives an existing PostgreSQL role the privileges on
// cfg.Schema that these kinds need, and no others. The schema's owner runs it
// once: later migrations grant what they add. It takes no right away.
//
// The letter case of the role's name counts. It may come bare, or in SQL's quotes.
func Grants(cfg config.Config, role string, kinds ...RoleKind) (string, error) {
	cfg, err := cfg.Resolve()
	if err != nil {
		return "", err
	}
	role = strings.TrimSpace(role)
	if quoted := quotedName.FindStringSubmatch(role); quoted != nil {
		role = strings.ReplaceAll(quoted[1], `""`, `"`)
	}
	if err := checkRole(role); err != nil {
		return "", err
	}
	const choose = "give one or more of publisher, forwarder, consumer, operator and viewer"
	if len(kinds) == 0 {
		return "", errors.New("no kind of role is named: " + choose)
	}
	names := make([]string, len(kinds))
	for i, kind := range kinds {
		names[i] = strings.ToLower(strings.TrimSpace(string(kind)))
		if !slices.Contains([]RoleKind{Publisher, Forwarder, Consumer, Operator, Viewer}, RoleKind(names[i])) {
			return "", fmt.Errorf("%q is not a kind of role: %s", text.Clip(string(kind), 40), choose)
		}
	}
	return store.GrantScript(cfg.Schema, role, names), nil
}

func checkRole(role string) error {
	const maxBytes = 63 // PostgreSQL would cut a longer name, perhaps to another role's
	switch {
	case role == "":
		return errors.New("the role has no name: name the PostgreSQL role that gets the privileges")
	case len(role) > maxBytes:
		return fmt.Errorf("the role's name has %d bytes: PostgreSQL allows %d", len(role), maxBytes)
	case !text.Storable(role) || strings.ContainsFunc(role, unicode.IsControl):
		return fmt.Errorf("the role's name %q is not printable text: check what was pasted", role)
	case strings.EqualFold(role, "public"): // even in quotes
		return errors.New("to PostgreSQL, public means every role: name one role")
	}
	return nil
}
