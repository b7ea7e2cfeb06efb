package kafka

import (
	"hash/maphash"
	"slices"
	"strconv"

	"github.com/IBM/sarama"

	"github.com/tailrace-go/tailrace/internal/header"
)

// tail is the events at the end of a partition that may still be in the outbox:
// their forwarder was stopped, or lost its answer, before it could move them.
//
// Invariant: once an event is sent although the log may have it, so are all later
// ones of its key. Otherwise the key would end on an old value.
type tail struct {
	events  map[eventID]storedEvent
	highest int64 // the highest sequence number among them
	// gaps means that some records could not be seen, so an event that is not here
	// may have been sent: compaction removes a key's older records.
	gaps   bool
	resend map[string]bool // the keys whose events are all to be sent again
	// declined means that an event was passed over because too few replicas had it.
	declined bool
}

// eventID tells one row of the outbox from every other. The number alone does not,
// after a restore, nor does the id, after a resend.
type eventID struct {
	seq       int64
	idAndTime uint64
}

type storedEvent struct {
	offset int64
	acked  bool // to this term, so it is on enough replicas and after all else of its key
}

var eventSeed = maphash.MakeSeed()

func idOf(record *sarama.Record) (id eventID, ok bool) {
	seq, err := strconv.ParseInt(string(lastHeader(record.Headers, header.Sequence)), 10, 64)
	var h maphash.Hash
	h.SetSeed(eventSeed)
	_, _ = h.Write(lastHeader(record.Headers, header.Time)) // never fails
	_, _ = h.Write(lastHeader(record.Headers, header.ID))
	return eventID{seq, h.Sum64()}, err == nil
}

func lastHeader(headers []*sarama.RecordHeader, name string) []byte {
	for _, h := range slices.Backward(headers) {
		if string(h.Key) == name {
			return h.Value
		}
	}
	return nil
}

func (t *tail) isEmpty() bool { return len(t.events) == 0 }

func (t *tail) add(record *sarama.Record, offset int64, acked bool) {
	id, ok := idOf(record)
	if !ok {
		return
	}
	if _, again := t.events[id]; again && !acked {
		t.mustResend(record) // the copy may follow a newer event
	}
	if t.events == nil {
		t.events = map[eventID]storedEvent{}
	}
	t.events[id], t.highest = storedEvent{offset, acked}, max(t.highest, id.seq)
}

func (t *tail) mustResend(record *sarama.Record) {
	if t.resend == nil {
		t.resend = map[string]bool{}
	}
	if record.Key != nil {
		t.resend[string(record.Key)] = true
	}
}

// take returns the record's offset if it need not be sent. It also reports whether
// the record is newer than all of the tail.
func (t *tail) take(record *sarama.Record, replicated bool) (offset int64, stored, beyond bool) {
	id, ok := idOf(record)
	event, found := t.events[id]
	delete(t.events, id)
	switch {
	case !found && t.gaps:
		t.mustResend(record)
	case !found:
	case event.acked:
		return event.offset, true, false
	case !replicated:
		// The leader alone has it, which the topic's min.insync.replicas may not
		// accept. Only a send can tell.
		t.declined = true
		t.mustResend(record)
	case record.Key == nil || !t.resend[string(record.Key)]:
		return event.offset, true, false
	}
	return 0, false, ok && id.seq > t.highest
}

func (t *tail) has(o *outgoing) bool {
	id, _ := idOf(&o.wire)
	_, found := t.events[id]
	return found
}

func (t *tail) hasAny(records []*outgoing) bool {
	return !t.isEmpty() && slices.ContainsFunc(records, t.has)
}

func (t *tail) hasAll(records []*outgoing) bool {
	return !t.isEmpty() && !slices.ContainsFunc(records, func(o *outgoing) bool { return !t.has(o) })
}
