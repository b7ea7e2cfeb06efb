package cqrstx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/ThreeDotsLabs/watermill/message"
	"google.golang.org/protobuf/proto"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/internal/text"
	"github.com/tailrace-go/tailrace/outbox"
)

// Options gives the settings of the handler or group that cqrs knows by a name.
type Options func(handler string) []app.HandlerOption

// ForAll gives each of a processor's handlers the same settings.
func ForAll(options ...app.HandlerOption) Options {
	return func(string) []app.HandlerOption { return options }
}

// processor is what the three kinds share.
type processor struct {
	app          *app.App
	marshaler    cqrs.CommandEventMarshaler
	options      []Options
	skipsUnknown bool
}

// step is one cqrs handler. Its values are of any type, as in cqrs.
type step struct {
	name     string
	newValue func() any
	handle   func(msg *message.Message, value any) error
}

// illegalInName matches what a cqrs name may have, and a consumer group's may not.
var illegalInName = regexp.MustCompile(`[^A-Za-z0-9._-]+`)

// add makes a handler with a route for each name that steps take.
func (p processor) add(handler, topic string, steps ...step) {
	var names []string
	var parts []app.HandlerOption
	for _, s := range steps {
		if !slices.Contains(names, s.name) {
			names, parts = append(names, s.name), append(parts, p.route(topic, s.name, steps))
		}
	}
	parts = append(parts, app.MessageType(func(msg *message.Message) string { return p.nameOf(msg, names) }))
	if !p.skipsUnknown {
		parts = append(parts, app.OnMessage(topic, "", func(msg *message.Message) ([]*message.Message, error) {
			return nil, app.Permanent(fmt.Errorf("no handler takes the name %q: add one, or set AckOnUnknownEvent", text.Clip(p.nameOf(msg, names), 200)))
		}))
	}
	for _, options := range p.options {
		parts = append(parts, options(handler)...)
	}
	p.app.Handle(strings.Trim(illegalInName.ReplaceAllString(handler, "-"), "-"), parts...)
}

// nameOf also knows a typed route's OrderPlaced as the shop.OrderPlaced that is in names.
func (p processor) nameOf(msg *message.Message, names []string) string {
	eventType := header.CloudEventOf(msg).Type
	name := cmp.Or(p.marshaler.NameFromMessage(msg), eventType)
	if name != eventType || slices.Contains(names, name) {
		return name
	}
	fitting := slices.DeleteFunc(slices.Clone(names), func(known string) bool { return !header.NamesType(known, name) })
	if len(fitting) == 1 {
		return fitting[0]
	}
	return name
}

func (p processor) route(topic, name string, steps []step) app.HandlerOption {
	kind := outbox.Define(topic, name, outbox.WithCodec(outbox.Bytes("")))
	return app.On(kind, func(ctx context.Context, tx *app.Tx, payload []byte) error {
		msg := app.EnvelopeOf(ctx).Message
		msg.Payload = payload // the data of a structured CloudEvent
		msg.SetContext(cqrs.CtxWithOriginalMessage(WithTx(ctx, tx), msg))
		for _, s := range steps {
			if s.name != name {
				continue
			}
			value := s.newValue()
			if err := p.marshaler.Unmarshal(msg, value); err != nil {
				return undecoded(name, err)
			}
			if err := s.handle(msg, value); err != nil {
				return err
			}
		}
		return nil
	})
}

// undecoded makes a dead letter, unless the marshaler has asked for a retry or a pause.
func undecoded(name string, err error) error {
	if !errors.Is(consume.PermanentUnlessRetried(err), consume.ErrPermanent) {
		return err
	}
	if !errors.Is(err, proto.Error) { // those do not quote the payload
		err = text.DecodeError(err)
	}
	return app.Permanent(fmt.Errorf("the payload does not decode as %s: %w", name, err))
}
