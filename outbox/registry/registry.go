// Package registry connects events to a schema registry that has Confluent's API. The
// codecs for its wire format are in the packages below this one: avro, protobuf and
// jsonschema.
//
// Call [Register] at start-up with the kinds of event that the service publishes. After
// that, publishing never asks the registry.
//
// A handler needs no call: it fetches each writer's schema once, by the id in the record.
// While the registry is unavailable or refuses the credentials, such messages wait, and
// use no attempt. An id that it does not know makes a dead letter.
package registry

import (
	"context"
	"errors"
	"fmt"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/confluent"
	"github.com/tailrace-go/tailrace/internal/schemas"
	"github.com/tailrace-go/tailrace/outbox"
)

// ErrIncompatible marks a schema that the registry refuses for its subject, or a
// handler's that can read none of its subject's versions.
var ErrIncompatible = confluent.ErrIncompatible

// Register finds the ids of the schemas of kinds, in cfg.SchemaRegistry, and registers
// those that it does not have yet. Its error names each kind that cannot be published.
//
// Until then, an event of such a kind is refused. An App whose settings name a registry
// does not run before this has been called, if only with no kinds.
func Register(ctx context.Context, cfg config.Config, kinds ...outbox.Kind) error {
	schemas.Started.Store(true)
	client, own, err := open(cfg, kinds)
	if err != nil {
		return err
	}
	// All that can be checked is, before anything is written to the registry.
	subjects, first := make([]string, len(kinds)), map[string]int{}
	for i, kind := range kinds {
		if subjects[i], err = own[i].SubjectFor(kind.Topic()); err != nil {
			return about(kind, err)
		}
		if other, shared := first[subjects[i]]; !shared {
			first[subjects[i]] = i
		} else if own[other].Name != own[i].Name && own[other].Source.Text != own[i].Source.Text {
			return about(kind, fmt.Errorf("it would be a version of %s, under subject %s: give the codecs registry.TopicRecordName()", kinds[other].Type(), subjects[i]))
		}
	}
	var errs []error
	for i, kind := range kinds {
		if err := own[i].Register(ctx, client, subjects[i]); err != nil {
			if errs = append(errs, about(kind, err)); !errors.Is(err, ErrIncompatible) {
				break // in an outage each of the rest would take a timeout
			}
		}
	}
	return errors.Join(errs...)
}

// Connect lets [outbox.Definition.Decode] read kinds outside an App's routes, as on a
// router of your own. It asks the registry nothing, and [Register] does it too.
func Connect(cfg config.Config, kinds ...outbox.Kind) error {
	client, own, err := open(cfg, kinds)
	for _, schema := range own {
		schema.Connect(client)
	}
	return err
}

func open(cfg config.Config, kinds []outbox.Kind) (*confluent.Client, []*confluent.Schema, error) {
	cfg, err := cfg.Resolve()
	if err != nil || len(kinds) == 0 {
		return nil, nil, err
	}
	client, err := confluent.NewClient(cfg.SchemaRegistry)
	if err != nil {
		return nil, nil, err
	}
	own := make([]*confluent.Schema, len(kinds))
	for i, kind := range kinds {
		if own[i] = confluent.SchemaOf(kind.Encoding()); own[i] == nil {
			return nil, nil, about(kind, errors.New("it has no registry's codec: define it with one, or leave it out"))
		} else if own[i].Err != nil {
			return nil, nil, about(kind, own[i].Err)
		}
	}
	return client, own, nil
}

func about(kind outbox.Kind, err error) error {
	return fmt.Errorf("event %s of topic %s: %w", kind.Type(), kind.Topic(), err)
}
