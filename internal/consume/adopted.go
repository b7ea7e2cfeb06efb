package consume

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
)

// shortestRandomID is the length from which a row's id is taken to be unique everywhere, as
// a UUID, a ULID, a cuid and a nanoid are. No serial is that long.
const shortestRandomID = 20

// adoptedIdentity gives an adopted row's event the identity of the old relay's record of that
// row, which has the row's id in the header id. Either can come first.
func adoptedIdentity(msg *message.Message, c content, origin Origin) (_ identity, ok bool) {
	id := msg.Metadata["id"]
	if id == "" || !strings.HasPrefix(c.event.Source, header.AdoptedScheme) || id != header.RowID(msg.UUID) {
		return identity{}, false
	}
	if len(id) >= shortestRandomID { // the old relay may have encoded the body in another way
		return identity{id: text.Identifier(id)}, true
	}
	_, statedType := foreignType(msg) // the old record has no ce_type
	return identity{id: id, fingerprint: store.FingerprintOf(origin.Topic, origin.Key, statedType, c.event.Data)}, true
}

var errNoIDForOldInbox = Permanent(errors.New("the record has no id to look for in the adopted inbox: give the handler app.MessageID"))

// SharedInbox is middleware that also records each message in an older consumer's inbox,
// and keeps from the function those that are there already.
//
// Invariant: that row commits with the handler's writes, and its unique key makes the two
// consumers take turns. So they can run side by side, and either can be the one that stays.
func SharedInbox(insert string) message.HandlerMiddleware {
	return func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			job := jobFrom(msg.Context())
			job.run.mu.Lock()
			m := job.run.current
			job.run.mu.Unlock()
			id := job.handler.producersID(m)
			if id == "" {
				return nil, errNoIDForOldInbox
			}
			result, err := TxFrom(msg.Context()).ExecContext(msg.Context(), insert, id)
			if err != nil {
				return nil, fmt.Errorf("record the message in the adopted inbox: %w", err)
			}
			// A rebuild applies again what either consumer has applied.
			if inserted, err := result.RowsAffected(); err != nil || inserted == 0 && !m.quiet {
				return nil, err
			}
			return next(msg)
		}
	}
}

// producersID is m's id as a consumer that knows nothing of Tailrace reads it.
func (h *Handler) producersID(m *Message) string {
	for _, id := range [...]string{h.ownID(m.original), header.RowID(m.original.UUID), m.content.event.ID, m.original.Metadata["id"]} {
		if id != "" {
			return id
		}
	}
	return ""
}
