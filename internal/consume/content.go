package consume

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/internal/schemas"
	"github.com/tailrace-go/tailrace/internal/text"
)

var errTypePanicked = Permanent(errors.New("the function given to app.MessageType panicked"))

// content is what a record says of itself.
type content struct {
	// event has the type as the handler's route spells it.
	event header.CloudEvent
	// statedType is the type as the record spells it, whatever the handler's options.
	statedType string
	// ownType is set if the handler's own function, or a cqrs bus, named the type.
	ownType bool
	// doubt is why no route may take the record.
	doubt error
	// awaits is set while that registry has yet to give the record's schema.
	awaits schemas.Registry
}

// read finds a message's type and data.
func (h *Handler) read(msg *message.Message, topic string) content {
	c := content{event: header.CloudEventOf(msg)}
	var place string
	if c.statedType = c.event.Type; c.statedType == "" {
		place, c.statedType = foreignType(msg)
	}
	switch own, err := h.ownType(msg); {
	case err != nil:
		c.event.Type, c.doubt = "", err
	case own != "":
		c.event.Type, _ = h.typeNamed(topic, own)
		c.ownType = true
	case place == "" && msg.Metadata[header.Qualified] != "":
		c.event.Type, _ = h.typeNamed(topic, c.statedType)
		c.ownType = true
	case place != "":
		var taken bool
		// It may be a route's type under another name, so skipping it could lose it.
		if c.event.Type, taken = h.typeNamed(topic, c.statedType); !taken {
			c.event.Type, c.doubt = "", Permanent(fmt.Errorf("%s names the type %q, which no route has: "+
				"give the handler app.MessageType, to map such names to its routes or to skip them", place, text.Clip(c.statedType, 200)))
		}
	}
	h.readSchema(&c, msg, topic)
	return c
}

// foreignType returns where and how another framework has named msg's type.
func foreignType(msg *message.Message) (place, name string) {
	if key, value := header.ForeignType(msg.Metadata); key != "" {
		return "the header " + text.Clip(key, 100), value
	}
	if w := header.WrapperOf(msg.Payload); w != nil && w.Type != "" {
		return "the payload's envelope", w.Type
	}
	return "", ""
}

// typeNamed returns the type of the route that name stands for, or else name, and
// whether any route takes it.
func (h *Handler) typeNamed(topic, name string) (eventType string, taken bool) {
	for _, fits := range [...]func(*Route) bool{
		func(r *Route) bool { return r.Type == name },
		func(r *Route) bool { return header.NamesType(name, r.Type) },
	} {
		if i := slices.IndexFunc(h.named, func(r *Route) bool { return r.Topic == topic && fits(r) }); i >= 0 {
			return h.named[i].Type, true
		}
	}
	return name, len(h.named) == 0 || slices.ContainsFunc(h.named, func(r *Route) bool { return r.Topic == topic && r.Type == "" })
}

// respell gives a message with no route the type that another version's route has for it.
func (v *versions) respell(m *Message) {
	wanted := *v.wanted.Load()
	if _, exact := wanted[m.routeKey()]; exact || !m.content.ownType {
		return
	}
	for route := range wanted {
		if route.Topic == m.Topic && header.NamesType(m.eventType, route.Type) {
			m.eventType = route.Type
			return
		}
	}
}

func (h *Handler) ownType(msg *message.Message) (name string, err error) {
	if h.spec.MessageType == nil {
		return "", nil
	}
	defer func() {
		if recover() != nil {
			err = errTypePanicked
		}
	}()
	return h.spec.MessageType(cloneFor(msg.Context(), msg)), nil
}

// reread returns the content of msg, the copy of m that has been through the user's
// middleware. Its data shares no bytes with m's, which a later attempt needs.
func (h *Handler) reread(m *Message, msg *message.Message) content {
	if len(h.spec.Middleware) > 0 && (!maps.Equal(msg.Metadata, m.original.Metadata) || !bytes.Equal(msg.Payload, m.original.Payload)) {
		return h.read(msg, m.Topic)
	}
	c := m.content
	if c.event.Structured {
		c.event.Data = bytes.Clone(c.event.Data)
	} else {
		c.event.Data = msg.Payload
	}
	return c
}
