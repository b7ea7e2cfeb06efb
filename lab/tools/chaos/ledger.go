package main

import (
	"slices"
	"sync"
)

// entry is what a writer knows of one event.
type entry struct {
	topic     string
	key       int32
	committed bool
}

// owedTo reports whether a reader of topics must get the event.
func (e entry) owedTo(topics []string) bool { return e.committed && slices.Contains(topics, e.topic) }

// ledger is the writers' record of every event that they tried to publish. It is
// in the rig's memory, where no fault reaches it.
type ledger struct {
	mu        sync.Mutex
	entries   []entry
	committed int
}

// open numbers the entries of one transaction, and returns the first number.
func (l *ledger) open(entries []entry) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	first := len(l.entries)
	l.entries = append(l.entries, entries...)
	return int64(first)
}

func (l *ledger) commit(first int64, count int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range count {
		l.entries[int(first)+i].committed = true
	}
	l.committed += count
}

func (l *ledger) events() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.committed
}

func (l *ledger) snapshot() []entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.entries)
}
