package consume

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// renewAfter is the age at which a hold is renewed.
const renewAfter = time.Second

// hold is this process's claim on a key's parked messages. It lasts for the handler's
// timeout plus grace, and is renewed while they wait. A live message has a nil hold.
type hold struct {
	store.Hold
	renewed atomic.Pointer[time.Time]
	ended   atomic.Bool
}

// valid reports whether an attempt that starts now ends within the hold.
func (h *hold) valid() bool {
	if h == nil {
		return true
	}
	if time.Since(*h.renewed.Load()) > grace-abandonAfter {
		h.end() // for good, or a renewal would let the key's next message pass this one
	}
	return !h.ended.Load()
}

// end keeps the hold's remaining messages from starting.
func (h *hold) end() {
	if h != nil {
		h.ended.Store(true)
	}
}

// fence is what the database checks before it takes a failure.
func (h *hold) fence() *store.Hold {
	if h == nil {
		return nil
	}
	return &h.Hold
}

func (h *hold) queue() string { return fmt.Sprint(h.Token, " ", h.ID) }

// renewAfterFailure renews the holds that a failed attempt has left old: its transaction
// had their rows locked. Were they dropped, the failure would not be counted, nor a
// batch split, and the same attempt would be made for ever.
func (h *Handler) renewAfterFailure(ctx context.Context, job *Job) {
	old := map[store.Hold]*hold{}
	for _, m := range job.Messages {
		if m.hold != nil && time.Since(*m.hold.renewed.Load()) > 2*renewAfter {
			old[m.hold.Hold] = m.hold
		}
	}
	if len(old) == 0 {
		return
	}
	began := time.Now()
	renewed, err := h.store.Inbox.RenewAfterRollback(ctx, h.id.Load(), slices.Collect(maps.Keys(old)), h.spec.Settings.Timeout+grace)
	if err != nil {
		h.log.Debug("cannot renew the holds on parked messages", "error", err)
	}
	for _, taken := range renewed {
		old[taken].renewed.Store(&began)
	}
}

// holds is those that one handler has.
type holds struct {
	mu  sync.Mutex
	all map[store.Hold]*hold
}

func (s *holds) add(taken store.Hold, at time.Time) *hold {
	h := &hold{Hold: taken}
	h.renewed.Store(&at)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.all == nil {
		s.all = map[store.Hold]*hold{}
	}
	s.all[taken] = h
	return h
}

func (s *holds) remove(h *hold) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.all, h.Hold)
}

func (s *holds) keepRenewed(ctx context.Context, h *Handler) {
	for wait.Sleep(ctx, renewAfter) {
		s.renew(ctx, h)
	}
}

// renew does not wait for the handlers' connections: the jobs that hold those may
// be why these holds are old.
func (s *holds) renew(ctx context.Context, h *Handler) {
	var old []store.Hold
	s.mu.Lock()
	for taken, held := range s.all {
		if time.Since(*held.renewed.Load()) >= renewAfter {
			old = append(old, taken)
		}
	}
	s.mu.Unlock()
	if len(old) == 0 {
		return
	}
	began := time.Now()
	renewed, err := h.store.Inbox.Renew(ctx, h.id.Load(), old, h.holdTime())
	if err != nil {
		h.log.Debug("cannot renew the holds on parked messages", "error", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, taken := range renewed {
		if held := s.all[taken]; held != nil {
			held.renewed.Store(&began)
		}
	}
}
