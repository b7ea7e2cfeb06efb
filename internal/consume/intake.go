package consume

import (
	"context"
	"slices"

	"github.com/tailrace-go/tailrace/internal/wait"
)

// A record that has no route may be skipped only after a look at the database. Until
// then it waits in its partition's intake, and so do the records behind it. It stays
// out of its key's queue, where it would cut every batch short. So does a record
// whose schema has to be fetched (schemas.go).

// admit queues m, or leaves it in the intake. The scheduler's lock is held.
func (p *Partition) admit(m *Message) {
	if len(p.intake) == 0 && (!m.unrouted && m.content.awaits == nil || m.row != nil) {
		p.enqueue(m)
		return
	}
	if p.intake = append(p.intake, m); len(p.intake) == 1 {
		p.jobs.Go(p.emptyIntake)
	}
}

// emptyIntake runs until the intake is empty, or the partition closes.
func (p *Partition) emptyIntake() {
	s := p.scheduler
	for more := true; more; {
		s.mu.Lock()
		messages := slices.Clip(p.intake)
		s.mu.Unlock()
		skipped, err := s.sift(p.open, messages)
		if err != nil {
			more = wait.Sleep(p.open, redeliveryPause)
			continue
		}

		s.mu.Lock()
		rest := skipped
		for _, m := range messages {
			if len(rest) > 0 && m == rest[0] {
				rest = rest[1:]
			} else {
				p.enqueue(m)
			}
		}
		p.finish(skipped, true)
		p.intake = slices.Clone(p.intake[len(messages):])
		more = len(p.intake) > 0
		s.mu.Unlock()
		s.changed.Send()
		report(skipped, true)
	}
}

// sifter returns those of messages, in order, that are to be skipped.
type sifter func(ctx context.Context, messages []*Message) (skipped []*Message, err error)
