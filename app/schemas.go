package app

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/internal/schemas"
	"github.com/tailrace-go/tailrace/outbox"
)

// codecOf returns kind's codec if it uses a schema registry, and else nil.
func codecOf(kind outbox.Kind) schemas.Codec {
	codec, _ := kind.Encoding().(schemas.Codec)
	return codec
}

// decode lets a codec ask for a retry or a pause, as one that depends on a server must.
func decode[T any](kind outbox.Definition[T], d consume.Delivery) (value T, err error) {
	if codec, ok := kind.Encoding().(schemas.Decoder[T]); !ok || d.Registry == nil {
		value, err = kind.Decode(d.Event.Data)
	} else if value, err = codec.DecodeRecord(d.Registry, schemas.RecordOf(d.Message.Metadata, d.Event.Data)); err != nil {
		err = fmt.Errorf("the payload does not decode as %s: %w", kind.Type(), err)
	}
	return value, consume.PermanentUnlessRetried(err)
}

// connectSchemas gives the routes their registry, and checks their schemas against it.
// An outage does not stop start-up: the messages will wait.
func (a *App) connectSchemas(ctx context.Context) (err error) {
	var registry schemas.Registry
	if a.cfg.SchemaRegistry.URL != "" && schemas.Defined.Load() {
		if !schemas.Started.Load() {
			return errors.New("this program has events with a schema registry's codec: before Run, call registry.Register with those that it publishes, or with none")
		}
		if registry, err = schemas.Open(a.cfg.SchemaRegistry); err != nil {
			return err
		}
	}
	if !a.consumes() {
		return nil
	}
	var checks errgroup.Group
	for _, h := range a.handlers {
		for _, r := range h.spec.Routes {
			if r.Codec == nil {
				continue
			}
			if r.Registry = registry; registry == nil {
				r.Registry = r.Codec.Registry()
			}
			checks.Go(func() error {
				warning, err := r.Codec.CheckReader(ctx, r.Registry, r.Topic)
				if warning != nil {
					a.cfg.Logger.Warn("a route may not be able to read new messages", "handler", h.spec.Name, "topic", r.Topic, "type", r.Type, "error", warning)
				}
				if err == nil && r.Registry == nil {
					err = schemas.ErrNoURL
				}
				if err != nil {
					return fmt.Errorf("handler %q: event %s of topic %s: %w", h.spec.Name, r.Type, r.Topic, err)
				}
				return nil
			})
		}
	}
	return checks.Wait()
}
