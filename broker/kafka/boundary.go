package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/IBM/sarama"
	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/internal/header"
)

// boundary is where each of a topic's partitions ended when its keys were placed anew.
// Waiting for consumer groups (growth.go) does nothing for one that reads that part of
// the log later: a new handler, a rebuild, a restore. So a term's first records in each
// partition name the last boundary, and a subscriber stops there until its group has
// finished all that lies below it (boundary_wait.go). Compaction can remove any record,
// so on a compacted topic they all name it.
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

// boundaryNow returns the topic's ends. Along with an error it has 0 for those that it could not find.
func (w *topicWriter) boundaryNow(ctx context.Context, route *route) (boundary, error) {
	byLeader := map[string]map[int32]int64{}
	for id, address := range route.leaders {
		if byLeader[address] == nil {
			byLeader[address] = map[int32]int64{}
		}
		byLeader[address][int32(id)] = sarama.OffsetNewest
	}
	b := boundary{route.topicID, make([]int64, len(route.leaders))}
	var leaders errgroup.Group
	for address, asked := range byLeader {
		leaders.Go(func() error {
			if address == "" {
				return fmt.Errorf("partition %d has no leader", slices.Index(route.leaders, ""))
			}
			ends, err := w.listOffsetsAs(ctx, address, asConsumer, asked)
			for id, end := range ends {
				b.ends[id] = end
			}
			if errors.Is(err, sarama.ErrUnsupportedVersion) {
				return nil
			}
			return err
		})
	}
	return b, leaders.Wait()
}

// announce has each partition's next records name a boundary.
func (w *topicWriter) announce(boundary string, compacted bool) {
	var follows *sarama.RecordHeader
	if boundary != "" {
		follows = &sarama.RecordHeader{Key: []byte(header.Follows), Value: []byte(boundary)}
	}
	for _, p := range w.partitions {
		p.follows, p.alwaysFollows = follows, compacted
	}
}

// checkUnused starts a term at a boundary of its own if some partitions are not in use: the
// database may have been restored to before their switch. A partition that is down is left
// out of it, or that one would stop the whole topic.
func (w *topicWriter) checkUnused(ctx context.Context, route *route) {
	if !w.checkedUnused && len(w.partitions) < len(route.leaders) {
		stored := w.placement.Load()
		now, _ := w.boundaryNow(ctx, route)
		last, _ := parseBoundary(stored.Boundary)
		for id, end := range last.ends[:min(len(last.ends), len(now.ends))] {
			now.ends[id] = cmp.Or(now.ends[id], end)
		}
		w.announce(now.String(), stored.Compacted)
	}
	w.checkedUnused = true
}
