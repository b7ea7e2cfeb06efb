package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/IBM/sarama"
)

// boundary is where each of a topic's partitions ended when its keys were placed anew.
// Waiting for consumer groups (growth.go) does nothing for one that reads that part of
// the log later: a new handler, a rebuild, a restore. So a term's first record in each
// partition names the last boundary, and a subscriber stops there until its group has
// finished all that lies below it (boundary_wait.go).
//
// Invariant: what a record waits for was written before it, so no two wait for each other.
type boundary struct {
	topicID string
	ends    []int64 // by partition
}

// String is the value of [header.Follows], such as "3FZ3aSkdQh2KHm7NbTQa5g 1200,1187,0".
func (b boundary) String() string {
	ends := make([]string, len(b.ends))
	for id, end := range b.ends {
		ends[id] = strconv.FormatInt(end, 10)
	}
	return b.topicID + " " + strings.Join(ends, ",")
}

func parseBoundary(value string) (b boundary, ok bool) {
	var ends string
	b.topicID, ends, _ = strings.Cut(value, " ")
	for field := range strings.SplitSeq(ends, ",") {
		end, err := strconv.ParseInt(field, 10, 64)
		if err != nil {
			return boundary{}, false
		}
		b.ends = append(b.ends, end)
	}
	return b, true
}

// boundaryNow returns the topic's ends, as a header's value. It is "" if the partitions
// from the given one on are empty, or the broker cannot list offsets.
func (w *topicWriter) boundaryNow(ctx context.Context, route *route, from int) (string, error) {
	byLeader := map[string]map[int32]int64{}
	for id, address := range route.leaders {
		if address == "" {
			return "", fmt.Errorf("partition %d has no leader", id)
		}
		if byLeader[address] == nil {
			byLeader[address] = map[int32]int64{}
		}
		byLeader[address][int32(id)] = sarama.OffsetNewest
	}
	b := boundary{route.topicID, make([]int64, len(route.leaders))}
	for address, asked := range byLeader {
		ends, err := w.listOffsetsAs(ctx, address, asConsumer, asked)
		if errors.Is(err, sarama.ErrUnsupportedVersion) {
			return "", nil
		}
		if err != nil {
			return "", fmt.Errorf("find the ends of the partitions: %w", err)
		}
		for id, end := range ends {
			b.ends[id] = end
		}
	}
	if slices.Max(b.ends[from:]) == 0 {
		return "", nil
	}
	return b.String(), nil
}

// announce has the next batch of each partition name a boundary.
func (w *topicWriter) announce(boundary string) {
	for _, p := range w.partitions {
		p.follows = boundary
	}
}

// checkUnused looks, once in a term, at the partitions that are not in use. If the database
// was restored to before a switch, they have events that the next ones must follow.
func (w *topicWriter) checkUnused(ctx context.Context, route *route) error {
	if !w.checkedUnused && len(w.partitions) < len(route.leaders) {
		boundary, err := w.boundaryNow(ctx, route, len(w.partitions))
		if err != nil {
			return err
		}
		if boundary != "" {
			w.announce(boundary)
		}
	}
	w.checkedUnused = true
	return nil
}
