package confluent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tailrace-go/tailrace/internal/schemas"
)

const (
	// glance is how long a lookup keeps callers waiting who may be in a transaction. It is
	// less than the time that an attempt gets past its deadline before it is abandoned.
	glance = 300 * time.Millisecond
	// maxDescribedBytes bounds what is decoded for a person: JSON can be many times as large.
	maxDescribedBytes = 256 << 10
)

var errPending = &schemas.Unavailable{Err: errors.New("it has not answered yet"), Pause: 250 * time.Millisecond}

// result never waits.
func (l *lookup) result() (writer, error) {
	if l == nil || !l.isDone() {
		return writer{}, errPending
	}
	return l.writer, l.err
}

func (l *lookup) await(ctx context.Context) (writer, error) {
	select {
	case <-l.done:
	case <-ctx.Done():
	}
	return l.result()
}

// glance counts from the lookup's start, so a silent registry delays only the first callers.
func (l *lookup) glance() (writer, error) {
	if l.isDone() {
		return l.result()
	}
	ctx, cancel := context.WithDeadline(context.Background(), l.began.Add(glance))
	defer cancel()
	return l.await(ctx)
}

// NameOf implements [schemas.Registry].
func (c *Client) NameOf(r schemas.Record) (string, error) {
	id, body, err := split(r)
	if err != nil {
		return "", err
	}
	w, err := c.known(id).result()
	if err != nil {
		return "", err
	}
	value, err := w.Open(body)
	if err != nil {
		return "", fmt.Errorf("by schema %s, %w", id, err)
	}
	return value.Name(), nil
}

// Fetch implements [schemas.Registry].
func (c *Client) Fetch(ctx context.Context, r schemas.Record) error {
	return c.ask(r, func(l *lookup) (writer, error) { return l.await(ctx) })
}

// Glance implements [schemas.Registry].
func (c *Client) Glance(r schemas.Record) error { return c.ask(r, (*lookup).glance) }

func (c *Client) ask(r schemas.Record, wait func(*lookup) (writer, error)) error {
	id, _, err := split(r)
	if err == nil {
		_, err = wait(c.lookUp(id))
	}
	if schemas.IsUnavailable(err) {
		return err
	}
	return nil
}

// Describe implements [schemas.Registry].
func (c *Client) Describe(ctx context.Context, r schemas.Record) (d schemas.Description, err error) {
	id, body, err := split(r)
	if err != nil {
		return d, err
	}
	if len(body) > maxDescribedBytes {
		return d, fmt.Errorf("it is over %d bytes", maxDescribedBytes)
	}
	w, err := c.lookUp(id).await(ctx)
	if err != nil {
		return d, err
	}
	value, err := w.Open(body)
	if err == nil {
		d.Schema = fmt.Sprintf("%s, schema %s", strings.TrimSpace(w.format.Name+" "+value.Name()), id)
		d.Value, err = value.JSON()
	}
	if err != nil {
		return schemas.Description{}, fmt.Errorf("by schema %s, %w", id, err)
	}
	return d, nil
}
