package forwarder

import (
	"slices"

	"github.com/tailrace-go/tailrace/internal/store"
)

// holes knows which sequence numbers could still show an event that has not
// been read: all from next on, and the holes below. A hole is a number that was
// taken but not seen, whose transaction may yet commit.
//
// Invariant: a read covers every number at which its snapshot could see an
// unread event. So nothing is skipped, and if B is read then every event that
// committed before B was published has been read, earlier.
type holes struct {
	next int64
	list []hole // ascending
	// list[:quiet] are not read: they were empty the last time, and none of the
	// transactions that could fill them has ended since. This is what keeps the
	// cost of a read flat while some transaction stays open for hours.
	quiet   int
	running []uint64 // the open transactions of the last snapshot
}

type hole struct {
	store.Range
	// Whoever took these numbers has a transaction id below horizon. It is 0 until
	// a mark covers them. Horizons ascend along the list.
	horizon uint64
}

// maxQuiet bounds the memory of a tracker. Past it, old holes are joined, which
// is safe because reading too much is.
const maxQuiet = 1024

func newHoles() *holes { return &holes{next: 1} }

// plan returns the ranges to read in a snapshot.
func (h *holes) plan(snapshot store.Snapshot) []store.Range {
	ended := slices.IndexFunc(h.running, func(xid uint64) bool {
		_, open := slices.BinarySearch(snapshot.Running, xid)
		return !open
	})
	for ended >= 0 && h.quiet > 0 && h.list[h.quiet-1].horizon > h.running[ended] {
		h.quiet--
	}
	h.running = snapshot.Running

	ranges := make([]store.Range, 0, h.active()+1)
	for _, hole := range h.list[h.quiet:] {
		ranges = append(ranges, hole.Range)
	}
	return append(ranges, store.Range{Lo: h.next, Hi: store.Unbounded})
}

// record takes in the outcome of the planned read: it covered the ranges up to
// upTo and found seen, ascending. The mark must be older than the snapshot.
func (h *holes) record(snapshot store.Snapshot, mark store.Mark, seen []int64, upTo int64) {
	read := slices.Clone(h.list[h.quiet:])
	h.list = h.list[:h.quiet]
	if upTo >= h.next {
		read = append(read, hole{Range: store.Range{Lo: h.next, Hi: upTo}})
		h.next = upTo + 1
	}
	for _, rest := range read {
		for len(seen) > 0 && seen[0] <= rest.Hi {
			h.keep(rest.cutAt(seen[0]-1), snapshot, mark, upTo)
			rest.Lo, seen = seen[0]+1, seen[1:]
		}
		h.keep(rest, snapshot, mark, upTo)
	}
	if h.quiet > maxQuiet {
		last := h.quiet / 2
		h.list[last].Lo = h.list[0].Lo
		h.list, h.quiet = slices.Delete(h.list, 0, last), h.quiet-last
	}
}

// keep puts back what can still fill of a range that showed nothing.
func (h *holes) keep(empty hole, snapshot store.Snapshot, mark store.Mark, upTo int64) {
	known := empty.cutAt(upTo)
	if known.horizon == 0 {
		known = known.cutAt(mark.Seq)
		known.horizon = mark.Xid
	}
	if known.Lo <= known.Hi {
		// With xmin at the horizon or past it, every writer that could have had
		// these numbers had ended before this read: they are dead.
		if known.horizon > snapshot.Xmin {
			h.list = append(h.list, known)
			h.quiet++
		}
		empty.Lo = known.Hi + 1
	}
	if empty.Lo <= empty.Hi {
		h.list = append(h.list, empty)
	}
}

func (h hole) cutAt(hi int64) hole {
	h.Hi = min(h.Hi, hi)
	return h
}

func (h *holes) clone() *holes {
	c := *h
	c.list = slices.Clone(h.list)
	return &c
}

// rewind makes every number from seq on unread again.
func (h *holes) rewind(seq int64) {
	h.next = min(h.next, seq)
	h.list = slices.DeleteFunc(h.list, func(old hole) bool { return old.Lo >= seq })
	if last := len(h.list) - 1; last >= 0 {
		h.list[last] = h.list[last].cutAt(seq - 1)
	}
	h.quiet = min(h.quiet, len(h.list))
}

// floor is the lowest number that could still show an unread event.
func (h *holes) floor() int64 {
	if len(h.list) > 0 {
		return h.list[0].Lo
	}
	return h.next
}

// active counts the holes that every read has to look into.
func (h *holes) active() int { return len(h.list) - h.quiet }
