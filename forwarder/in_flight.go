package forwarder

import (
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
)

// readAhead is how many batches' worth can be between the read and the move, for
// backlogs and again for the other topics.
const readAhead = 4

// inFlight is the events that have been read and not yet moved or dropped. It
// changes only between reads, so reading a row twice is harmless.
type inFlight struct {
	limits        config.Forwarder
	events        map[int64]flight
	live, backlog load
}

type flight struct {
	size    int32
	backlog bool
}

type load struct{ events, bytes int }

func (f *inFlight) loadOf(backlog bool) *load {
	if backlog {
		return &f.backlog
	}
	return &f.live
}

func (f *inFlight) has(e *store.Event) bool {
	_, already := f.events[e.Seq]
	return already
}

func (f *inFlight) add(events []*store.Event, backlog bool) {
	load := f.loadOf(backlog)
	for _, e := range events {
		size := e.Size()
		f.events[e.Seq] = flight{int32(size), backlog}
		load.events, load.bytes = load.events+1, load.bytes+size
	}
}

func (f *inFlight) release(seqs ...int64) {
	for _, seq := range seqs {
		if e, ok := f.events[seq]; ok {
			load := f.loadOf(e.backlog)
			load.events, load.bytes = load.events-1, load.bytes-int(e.size)
			delete(f.events, seq)
		}
	}
}

// hasRoom reports whether another batch can be read.
func (f *inFlight) hasRoom(backlog bool) bool {
	load := f.loadOf(backlog)
	return load.events <= (readAhead-1)*f.limits.BatchSize && load.bytes <= (readAhead-1)*f.limits.BatchBytes
}
