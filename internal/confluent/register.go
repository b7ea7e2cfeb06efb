package confluent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tailrace-go/tailrace/internal/schemas"
)

// ErrIncompatible marks a schema that does not fit those of its subject.
var ErrIncompatible = errors.New("the schema is incompatible")

// checkedVersions is how many of a subject's latest versions a reader is tried on.
const checkedVersions = 10

// Connect has s read by c's schemas.
func (s *Schema) Connect(c *Client) { s.client.Store(c) }

// SubjectFor returns the subject of s on a topic.
func (s *Schema) SubjectFor(topic string) (string, error) {
	if s.Err != nil {
		return "", s.Err
	}
	if subject := s.Subject(topic, s.Name); subject != "" {
		return subject, nil
	}
	return "", errors.New("its subject is empty: give the schema a name, which in JSON Schema is its title")
}

// Register finds the id that s writes, under subject.
func (s *Schema) Register(ctx context.Context, c *Client, subject string) error {
	found, err := c.register(ctx, s.Format, subject, s.Source, map[*Source]sr.SubjectSchema{})
	if err != nil {
		return err
	}
	prefix, err := Wire.AppendEncode(nil, found.ID, s.Indexes)
	s.Connect(c)
	s.registered.Store(&registered{c.cfg.URL, prefix})
	return err
}

// register looks before it writes, so a user who may only read can start once the schemas are there.
func (c *Client) register(ctx context.Context, format *Format, subject string, source *Source, done map[*Source]sr.SubjectSchema) (found sr.SubjectSchema, err error) {
	schema := sr.Schema{Schema: source.Text, Type: format.Type}
	for _, ref := range source.Refs {
		refSubject := cmp.Or(ref.Subject, ref.Name)
		if _, isDone := done[ref]; !isDone {
			if done[ref], err = c.register(ctx, format, refSubject, ref, done); err != nil {
				return found, err
			}
		}
		schema.References = append(schema.References, sr.SchemaReference{Name: ref.Name, Subject: refSubject, Version: done[ref].Version})
	}
	if found, err = c.api.LookupSchema(ctx, subject, schema); isUnknown(err) {
		if c.cfg.ReadOnly {
			return found, fmt.Errorf("subject %s does not have this schema, and TAILRACE_SCHEMA_REGISTRY_READ_ONLY is set: register it first", subject)
		}
		found, err = c.api.CreateSchema(ctx, subject, schema)
	}
	switch {
	case statusOf(err) == http.StatusConflict:
		return found, fmt.Errorf("%w with subject %s: %w: change the schema, or the subject's compatibility level", ErrIncompatible, subject, explain(err))
	case err != nil:
		return found, fmt.Errorf("ask the registry about subject %s: %w", subject, explain(err))
	case found.ID <= 0:
		return found, fmt.Errorf("the answer for subject %s has no id: check TAILRACE_SCHEMA_REGISTRY_URL", subject)
	}
	return found, nil
}

// CheckReader implements [schemas.Codec]. A reader that has fallen behind only gets a
// warning, or one producer's change could keep every service from restarting.
func (s *Schema) CheckReader(ctx context.Context, in schemas.Registry, topic string) (warning, err error) {
	c, connected := in.(*Client)
	if s.Err != nil || !connected {
		return nil, s.Err
	}
	subject := s.Subject(topic, s.Name)
	if subject == "" || s.Reads == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.cfg.Timeout)
	defer cancel()
	versions, err := c.api.SubjectVersions(ctx, subject)
	if isUnknown(err) {
		return nil, nil
	} else if err != nil {
		return failed(err), nil
	}
	slices.Sort(versions)
	var unreadable error
	for _, version := range slices.Backward(versions[max(len(versions)-checkedVersions, 0):]) {
		found, err := c.api.SchemaByVersion(ctx, subject, version)
		if err != nil {
			return failed(err), nil
		}
		w, err := c.parse(ctx, found.Schema)
		if schemas.IsUnavailable(err) {
			return err, nil
		} else if err != nil || w.format != s.Format {
			continue
		}
		if isSameType, err := s.Reads(w.Writer); isSameType && err == nil {
			return unreadable, nil
		} else if isSameType && unreadable == nil {
			unreadable = fmt.Errorf("%w with version %d of subject %s: %w", ErrIncompatible, version, subject, err)
		}
	}
	return nil, unreadable
}
