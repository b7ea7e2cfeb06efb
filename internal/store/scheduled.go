package store

import (
	"context"
	"slices"
	"strconv"
	"time"
)

// Scheduled is the events that wait for their time.
type Scheduled struct {
	db    *DB
	lease *Lease
}

// Timing says when an event is due: At if that is set, and otherwise After the moment
// at which the database stores it.
type Timing struct {
	Name  string // or empty
	At    time.Time
	After time.Duration
}

func isScheduled(e *Event) bool { return e.Timing != nil }

// arguments are the first of store_scheduled. They are rounded up, so that no event is early.
func (t *Timing) arguments() []any {
	const roundUp = time.Microsecond - 1
	args := make([]any, 3)
	if t.Name != "" {
		args[0] = t.Name
	}
	if t.At.IsZero() {
		args[2] = (t.After + roundUp).Microseconds()
	} else {
		args[1] = t.At.Add(roundUp).Truncate(time.Microsecond).UTC()
	}
	return args
}

// scheduleEvents stores those of events that have a time, in order.
func scheduleEvents(ctx context.Context, tx Execer, schema string, events []*Event) error {
	events = slices.DeleteFunc(slices.Clone(events), func(e *Event) bool { return !isScheduled(e) })
	function := inSchema(schema, ` {schema}.store_scheduled(`)
	for len(events) > 0 {
		query, args := []byte("SELECT"), []any(nil)
		for rows, size := 0, 0; len(events) > 0 && rows < MaxInsertRows && size < insertBytes; events = events[1:] {
			values, err := events[0].insertValues()
			if err != nil {
				return err
			}
			query = append(query, function...)
			for _, value := range append(events[0].Timing.arguments(), values[:]...) {
				if value == nil {
					query = append(query, "NULL,"...)
					continue
				}
				args = append(args, value)
				query = append(strconv.AppendInt(append(query, '$'), int64(len(args)), 10), ',')
			}
			query = append(query[:len(query)-1], "),"...)
			rows, size = rows+1, size+events[0].Size()
		}
		if _, err := tx.ExecContext(asOwn(ctx), string(query[:len(query)-1]), args...); err != nil {
			return err
		}
	}
	return nil
}

// Unschedule deletes the event that waits under name, and reports whether there was one.
func Unschedule(ctx context.Context, tx Execer, schema, name string) (bool, error) {
	result, err := tx.ExecContext(asOwn(ctx), inSchema(schema, `SELECT 1 WHERE {schema}.unschedule($1)`), name)
	if err != nil {
		return false, err
	}
	rows, err := result.RowsAffected()
	return rows > 0, err
}
