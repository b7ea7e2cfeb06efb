package outbox

import (
	"errors"

	"github.com/tailrace-go/tailrace/internal/schemas"
)

// Kind is a [Definition] of any type.
type Kind interface {
	Topic() string
	Type() string
	Encoding() Encoding
}

// Encoding is a [Codec] of any type.
type Encoding interface{ ContentType() string }

// Encoding returns the definition's codec.
func (d Definition[T]) Encoding() Encoding { return d.codec }

// registryOf returns the URL of the schema registry whose ids codec writes, if any.
func registryOf(codec Encoding) string {
	if c, ok := codec.(schemas.Codec); ok {
		return c.Origin()
	}
	return ""
}

// checkRegistry keeps an id of one registry from readers of another. A definition is
// shared by a whole process, and has the id of the latest registry.Register.
func (e Event) checkRegistry(url string) error {
	if e.family != nil && e.family.registry != "" && url != "" && e.family.registry != url {
		return errors.New("its schema was registered in another registry than this outbox's: give each registry definitions of its own")
	}
	return nil
}
