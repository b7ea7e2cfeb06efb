package consume

import (
	"sync/atomic"

	"github.com/ThreeDotsLabs/watermill/message"
)

// readAheadBytes is what a process holds of messages that are not finished.
const readAheadBytes = 24 << 20

// memory is shared by all partitions of the process.
var memory readAhead

type readAhead struct {
	bytes      atomic.Int64
	partitions atomic.Int64
}

// allowance is how much one partition may hold. Each is sure of an equal share, so
// that a stuck partition starves no other, and may have more while there is spare.
// So all together hold twice readAheadBytes at the very most, plus one fetch each.
func (r *readAhead) allowance() int {
	share := readAheadBytes / max(r.partitions.Load(), 1)
	if r.bytes.Load() < readAheadBytes {
		return int(max(share, readAheadBytes/2))
	}
	return int(share)
}

// sizeOf is about the memory that a waiting message takes.
func sizeOf(msg *message.Message, key []byte) int {
	const fixed, eachHeader = 800, 48
	size := fixed + len(key) + len(msg.Payload)
	for name, value := range msg.Metadata {
		size += eachHeader + len(name) + len(value)
	}
	return size
}
