package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"
)

// arrival is an event as an independent client found it.
type arrival struct {
	topic, key string
	partition  int32
	payload    []byte
	at         time.Time // when the broker took it
}

// ledger checks arrivals against a workload: every event, unchanged, with each
// key's in order on one partition. It lets an event come again, as a forwarder may.
type ledger struct {
	workload
	tail      []byte
	due       []int // by key, how many of its events have come
	partition []int32
}

func newLedger(w workload) *ledger {
	return &ledger{workload: w, tail: []byte(w.payloadTail()), due: make([]int, w.Keys), partition: make([]int32, w.Keys)}
}

// add takes the next arrival. It returns the event's number, and whether it is new.
func (l *ledger) add(a arrival) (n int, fresh bool, err error) {
	rest, hasHead := bytes.CutPrefix(a.payload, []byte(payloadHead))
	digits, hasTail := bytes.CutSuffix(rest, l.tail)
	n, err = strconv.Atoi(string(bytes.TrimLeft(digits, " ")))
	if !hasHead || !hasTail || len(digits) != numberColumns || err != nil || n < 0 || n >= l.Events {
		return 0, false, errors.New("a payload arrived that was never published")
	}
	if a.topic != l.topic(n) || a.key != l.key(n) {
		return n, false, fmt.Errorf("event %d arrived on topic %s with key %q", n, a.topic, a.key)
	}
	fresh, err = l.note(n, a.partition)
	return n, fresh, err
}

func (l *ledger) note(n int, partition int32) (fresh bool, err error) {
	key, place := n%l.Keys, n/l.Keys
	switch due := l.due[key]; {
	case due > 0 && partition != l.partition[key]:
		return false, fmt.Errorf("event %d arrived on another partition than the rest of its key", n)
	case place > due:
		return false, fmt.Errorf("event %d arrived without event %d of its key before it", n, due*l.Keys+key)
	case place < due:
		return false, nil
	}
	l.due[key], l.partition[key] = place+1, partition
	return true, nil
}

// complete returns an error if an event has not come.
func (l *ledger) complete() error {
	for key, due := range l.due {
		if n := due*l.Keys + key; n < l.Events {
			return fmt.Errorf("event %d never arrived", n)
		}
	}
	return nil
}

// checkBroker reads w back from the broker, and returns when each event first got there.
func (t *trial) checkBroker(ctx context.Context, w workload) ([]time.Time, error) {
	l, times := newLedger(w), make([]time.Time, w.Events)
	err := t.bus.read(ctx, w.topics(), func(a arrival) error {
		n, fresh, err := l.add(a)
		if fresh {
			times[n] = a.at
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return times, l.complete()
}

// checkTable checks that a query gives the number of each of w's events once, in order.
func (t *trial) checkTable(ctx context.Context, w workload, query string) error {
	rows, err := t.db.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer rows.Close()
	l := newLedger(w)
	for rows.Next() {
		var n int
		if err := rows.Scan(&n); err != nil {
			return err
		}
		if fresh, err := l.note(n, 0); err != nil {
			return err
		} else if !fresh {
			return fmt.Errorf("event %d was written twice", n)
		}
	}
	return errors.Join(rows.Err(), l.complete())
}
