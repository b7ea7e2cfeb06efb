package forwarder

import (
	"slices"

	"github.com/tailrace-go/tailrace/internal/store"
)

// Any transaction can turn synchronous_commit off. Its events are then visible before
// they are on disk, and a crash could undo what the broker has been told. So a read
// that finds events commits a write of its own before they are sent: the log is
// flushed in order.

// flushed is what the last such commit has made durable: the events numbered up to
// its mark, but for those of the transactions that were open then. It spares a
// backlog a flush for each batch.
type flushed struct {
	mark store.Mark
	open int // how many transactions from before the mark were open
}

func flushedAt(snapshot store.Snapshot, mark store.Mark) flushed {
	open, _ := slices.BinarySearch(snapshot.Running, mark.Xid)
	return flushed{mark, open}
}

// covers reports whether an event that a later snapshot sees is durable.
func (f flushed) covers(snapshot store.Snapshot, seq int64) bool {
	return seq <= f.mark.Seq && flushedAt(snapshot, f.mark) == f
}
