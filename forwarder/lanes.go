package forwarder

import (
	"context"
	"maps"
	"slices"

	"github.com/tailrace-go/tailrace/internal/store"
)

// If all topics were read in one order, each would wait behind any other's backlog.
// So a topic with a backlog is set aside in a lane, which is read by itself, while
// the main lane passes over its events to the end of the outbox.
//
// Invariant: a topic is paused or in exactly one lane, whose holes cover all of its
// unread events. So each topic is still read in order.

const (
	// maxBacklogs bounds how often the outbox is crossed. Further backlogs share a lane.
	maxBacklogs = 4
	// A read asks for firstRows while the size of the events is unknown, and for
	// fewRows when they are small and the outbox is idle.
	firstRows, fewRows = 16, 128
)

// lane is some topics, and how far they have been read.
type lane struct {
	topics map[string]bool // nil for the main lane, which has all that no other has
	holes  *holes
	rows   int // the size of the next read
	// backlog lanes take turns, and have room of their own between the read and the move.
	backlog bool
}

// lanes is all of them. The topics that were paused lately share one, so that a
// broker's return does not start a lane for each.
type lanes struct {
	main     *lane
	resumed  *lane // or nil
	backlogs []*lane
}

func (ls *lanes) aside() []*lane {
	if ls.resumed == nil {
		return ls.backlogs
	}
	return append(slices.Clip(ls.backlogs), ls.resumed)
}

// nextBacklog returns the one whose turn it is.
func (ls *lanes) nextBacklog() *lane {
	ls.backlogs = append(ls.backlogs[1:], ls.backlogs[0])
	return ls.backlogs[len(ls.backlogs)-1]
}

// take removes a topic from its lane, and returns how far it was read.
func (ls *lanes) take(topic string) *holes {
	for _, l := range ls.aside() {
		if l.topics[topic] {
			if delete(l.topics, topic); len(l.topics) == 0 {
				ls.close(l)
			}
			return l.holes.clone()
		}
	}
	return ls.main.holes.clone()
}

// close gives a lane's topics back to the main one. That is safe once the lane has
// been read to the end: what its snapshot did not see, no earlier read of the main
// lane saw, so those numbers are among the main lane's holes or still ahead of it.
func (ls *lanes) close(l *lane) {
	if ls.resumed == l {
		ls.resumed = nil
	}
	ls.backlogs = slices.DeleteFunc(ls.backlogs, func(other *lane) bool { return other == l })
}

func (ls *lanes) resume(topic string, unread *holes, rows int) {
	if ls.resumed == nil {
		ls.resumed = &lane{topics: map[string]bool{}, holes: unread, rows: rows}
	} else {
		ls.resumed.holes.rewind(unread.floor())
	}
	ls.resumed.topics[topic] = true
}

// setAside moves the topics that filled a lane's last read to a backlog lane. Topics
// that are mixed evenly go together, and cost one crossing between them.
func (ls *lanes) setAside(from *lane, read []*store.Event) {
	shares := map[string]int{}
	for _, e := range read {
		shares[e.Topic]++
	}
	if len(ls.backlogs) < maxBacklogs {
		ls.backlogs = append(ls.backlogs, &lane{topics: map[string]bool{}, holes: from.holes.clone(), rows: from.rows, backlog: true})
	} else {
		ls.backlogs[maxBacklogs-1].holes.rewind(from.holes.floor())
	}
	to := ls.backlogs[len(ls.backlogs)-1]
	for topic, n := range shares {
		if 4*n*len(shares) >= len(read) { // a quarter of the average
			to.topics[topic] = true
			delete(from.topics, topic)
		}
	}
	if from != ls.main && len(from.topics) == 0 {
		ls.close(from)
	}
}

// laneRead is what a lane has in one snapshot.
type laneRead struct {
	lane   *lane
	events []*store.Event
	// upTo is how far it was read in full, and end how far there is to read.
	upTo, end int64
}

func (l *lane) read(ctx context.Context, view *store.View, except []string, maxBytes int) (laneRead, error) {
	read := store.Read{Ranges: l.holes.plan(view.Snapshot), Except: except, MaxRows: l.rows, MaxBytes: maxBytes}
	if l.topics != nil {
		read.Only = slices.Collect(maps.Keys(l.topics))
	}
	events, upTo, err := view.Events(ctx, read)
	end := view.LastSeq
	if len(events) > 0 {
		end = max(end, events[len(events)-1].Seq)
	}
	return laneRead{l, events, min(upTo, end), end}, err
}

// resize sets the size of the next read from what the last one got. The server
// sends every row asked for, and those past maxBytes are thrown away. So it
// asks for no more than seem to fit, nor for many more than seem to be there.
func (l *lane) resize(rows, bytes, maxRows, maxBytes int) {
	if rows == 0 {
		l.rows = min(l.rows, fewRows)
		return
	}
	fit := maxBytes/(bytes/rows) + 1
	if rows == l.rows {
		rows *= 2
	}
	l.rows = min(max(rows+rows/8, fewRows), fit, maxRows)
}
