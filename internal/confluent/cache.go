package confluent

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tailrace-go/tailrace/internal/schemas"
	"github.com/tailrace-go/tailrace/internal/text"
)

const (
	maxCached     = 1000
	maxReferences = 200
	// A node that lags may not have a new schema yet, so "unknown" counts only if it is
	// said again after replicaLag.
	replicaLag = 200 * time.Millisecond
	// How long an outage and a refusal are remembered. A refusal must outlast a handler's
	// pause, or a message could wait for a slow answer again and again.
	outageMemory, refusalMemory = 400 * time.Millisecond, 3 * time.Second
)

// writer is a schema with its format.
type writer struct {
	Writer
	format *Format
}

// lookup is one question to the registry, which all who need the schema share.
type lookup struct {
	began time.Time
	done  chan struct{}

	writer  writer
	err     error
	expires time.Time // with an error
}

func (l *lookup) isDone() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

func (l *lookup) isCurrent() bool {
	return l != nil && (!l.isDone() || l.err == nil || time.Now().Before(l.expires))
}

// known returns the lookup of id, or nil if there is none that still counts.
func (c *Client) known(id schemaID) *lookup {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if l := c.lookups[id]; l.isCurrent() {
		return l
	}
	return nil
}

// lookUp returns the lookup of id, and starts one if need be. That outlives its caller,
// so a slow registry's answer is not lost to one who could not wait.
func (c *Client) lookUp(id schemaID) *lookup {
	if l := c.known(id); l != nil {
		return l
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.lookups[id]; l.isCurrent() {
		return l
	}
	c.makeRoom()
	l := &lookup{began: time.Now(), done: make(chan struct{})}
	c.lookups[id] = l
	go func() {
		defer close(l.done)
		l.writer, l.err = c.fetch(id)
		if l.expires = time.Now().Add(refusalMemory); schemas.IsUnavailable(l.err) {
			l.expires = time.Now().Add(outageMemory)
		}
	}()
	return l
}

// makeRoom forgets a failed lookup if there is one, so that bad ids do not push schemas out.
func (c *Client) makeRoom() {
	if len(c.lookups) < maxCached {
		return
	}
	var spare schemaID
	for id, l := range c.lookups {
		if spare = id; l.isDone() && l.err != nil {
			break
		}
	}
	delete(c.lookups, spare)
}

// despiteLag asks a second time, after replicaLag, if the answer is "unknown".
func despiteLag[T any](ask func() (T, error)) (T, error) {
	answer, err := ask()
	if isUnknown(err) {
		time.Sleep(replicaLag)
		return ask()
	}
	return answer, err
}

func (c *Client) fetch(id schemaID) (writer, error) {
	schema, err := despiteLag(func() (sr.Schema, error) { return c.byID(id) })
	if isUnknown(err) {
		return writer{}, fmt.Errorf("the registry has no schema with the id %s: check that the producer uses the same registry", id)
	}
	if err != nil {
		return writer{}, failed(err)
	}
	w, err := c.parse(context.Background(), schema)
	if err != nil && !schemas.IsUnavailable(err) {
		err = fmt.Errorf("schema %s cannot be used: %s", id, text.Clip(err.Error(), 500))
	}
	return w, err
}

func (c *Client) byID(id schemaID) (sr.Schema, error) {
	if id.guid == "" {
		return c.api.SchemaByID(context.Background(), id.number)
	}
	found, err := c.api.SchemaByGUID(context.Background(), id.guid)
	return found.Schema, err
}

var errTooLarge = fmt.Errorf("the schema is over the limit of %d bytes or %d references", maxSchemaBytes, maxReferences)

// failed makes an outage of every error but one that asking again cannot change.
func failed(err error) error {
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return errTooLarge
	}
	return &schemas.Unavailable{Err: explain(err), Pause: time.Second}
}

// parse fetches what schema refers to, and reads them all.
func (c *Client) parse(ctx context.Context, schema sr.Schema) (w writer, err error) {
	source, err := (&gathering{client: c, sources: map[sr.SchemaReference]*Source{}}).gather(ctx, schema)
	if err != nil {
		return w, err
	}
	if w.format, err = formatOf(schema.Type); err != nil {
		return w, err
	}
	defer func() { // a lookup's goroutine has no one else to catch a parser's panic
		if value := recover(); value != nil {
			err = fmt.Errorf("its parser panicked: %v", value)
		}
	}()
	w.Writer, err = w.format.Parse(source)
	return w, err
}

// gathering is the references of one schema.
type gathering struct {
	client  *Client
	sources map[sr.SchemaReference]*Source // nil while one is being gathered, which ends a cycle
	bytes   int
}

func (g *gathering) gather(ctx context.Context, schema sr.Schema) (*Source, error) {
	if schema.Schema == "" {
		return nil, failed(errors.New("its answer has no schema: check TAILRACE_SCHEMA_REGISTRY_URL"))
	}
	if g.bytes += len(schema.Schema); g.bytes > maxSchemaBytes || len(g.sources) > maxReferences {
		return nil, errTooLarge
	}
	source := &Source{Text: schema.Schema}
	for _, ref := range schema.References {
		if _, seen := g.sources[ref]; !seen {
			g.sources[ref] = nil
			found, err := despiteLag(func() (sr.SubjectSchema, error) {
				return g.client.api.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), ref.Subject, ref.Version)
			})
			if isUnknown(err) {
				return nil, fmt.Errorf("it refers to version %d of subject %s, which the registry does not have", ref.Version, ref.Subject)
			} else if err != nil {
				return nil, failed(err)
			}
			if g.sources[ref], err = g.gather(ctx, found.Schema); err != nil {
				return nil, err
			}
			g.sources[ref].Name = ref.Name
		}
		if referred := g.sources[ref]; referred != nil {
			source.Refs = append(source.Refs, referred)
		}
	}
	return source, nil
}
