package consume

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"
)

func TestSchedulerKeepsKeysInOrderAndNoWorkerIdle(t *testing.T) {
	routes := []*Route{{}, {}}
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		workers, batchSize := 1+random.IntN(4), 1+random.IntN(2)*random.IntN(6)
		var unfinished []*Message // in order
		s := newScheduler(t.Context(), workers, batchSize, func(msg *message.Message) *Message {
			m := newMessage(msg)
			m.ID, m.route = "id", routes[random.IntN(len(routes))]
			unfinished = append(unfinished, m)
			return m
		})
		p, end, taken := s.Open(workers, nil), int64(0), map[*Message]bool{}
		var running []*Job
		// blockers returns the unfinished messages ahead of m in its key.
		blockers := func(m *Message) []*Message {
			return slices.DeleteFunc(slices.Clone(unfinished), func(o *Message) bool {
				return o.Offset >= m.Offset || m.queue == "" || o.queue != m.queue
			})
		}
		for step := range 100 {
			at := fmt.Sprintf("seed %d, step %d", seed, step)
			if len(running) == 0 || random.IntN(2) == 0 {
				for range 1 + random.IntN(3) {
					key := []string{"", "a", "a", "b", "c"}[random.IntN(5)]
					p.Add(Record{Message: message.NewMessageWithContext(WithOrigin(t.Context(), Origin{Key: []byte(key), Offset: end}), "", nil)})
					end++
				}
			} else {
				i := random.IntN(len(running))
				unfinished = slices.DeleteFunc(unfinished, func(m *Message) bool { return slices.Contains(running[i].Messages, m) })
				s.done(running[i], true)
				running = slices.Delete(running, i, i+1)
			}
			for job := s.tryNext(); job != nil; job = s.tryNext() {
				running = append(running, job)
				require.LessOrEqual(t, len(job.Messages), batchSize, at)
				for i, m := range job.Messages {
					require.False(t, taken[m], at)
					require.Same(t, job.first().route, m.route, at)
					for _, ahead := range blockers(m) {
						require.True(t, slices.Contains(job.Messages[:i], ahead), "%s: offset %d passed %d", at, m.Offset, ahead.Offset)
					}
					taken[m] = true
				}
			}
			require.LessOrEqual(t, len(running), workers, at)
			if len(running) < workers {
				require.False(t, slices.ContainsFunc(unfinished, func(m *Message) bool { return !taken[m] && len(blockers(m)) == 0 }), at)
			}
			if want := end; len(unfinished) == 0 {
				require.Equal(t, want, p.Position(end), at)
			} else {
				require.Equal(t, unfinished[0].Offset, p.Position(end), at)
			}
		}
		for _, job := range running {
			s.done(job, false)
		}
		p.Close()
		if len(unfinished) > 0 {
			require.Equal(t, unfinished[0].Offset, p.Position(end), "seed %d", seed)
		}
		require.Zero(t, p.bytes, "seed %d", seed)
	}
}

// It is not parallel, since the memory is the process's.
func TestStuckPartitionsHoldBoundedMemoryAndStarveNoOther(t *testing.T) {
	s, payload, held := newScheduler(t.Context(), 1, 1, newMessage), make([]byte, 100<<10), 0
	partitions := make([]*Partition, 24)
	for i := range partitions {
		partitions[i] = s.Open(1, nil)
		defer partitions[i].Close()
	}
	for _, p := range partitions {
		require.True(t, p.HasRoom())
		for p.HasRoom() && held < 10*readAheadBytes {
			held += p.Add(Record{Message: message.NewMessage("", payload)})
		}
	}
	require.Less(t, held, 2*readAheadBytes+len(partitions)*len(payload))
}
