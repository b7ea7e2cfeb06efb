package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/tailrace-go/tailrace/internal/housekeeping"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
)

// PeerQuestion is what one service asks of another for a trace or a map. Services of
// different releases exchange it and [PeerAnswer], so both may only gain fields.
type PeerQuestion struct {
	// Find has terms to look up. Scan has terms to search for where there is no index.
	Find []string `json:"find,omitempty"`
	Scan []string `json:"scan,omitempty"`
	// Follow has the ids of events whose causes and effects are wanted.
	Follow []string `json:"follow,omitempty"`
	// Map asks what is published and read.
	Map bool `json:"map,omitempty"`

	scanTime time.Duration // not sent: no caller decides how long a listener works
}

func (q PeerQuestion) empty() bool { return len(q.Find)+len(q.Scan)+len(q.Follow) == 0 && !q.Map }

// PeerAnswer is what one database knows.
type PeerAnswer struct {
	// Database is the same in two answers only if they come from one schema.
	Database     string `json:"database"`
	DatabaseName string `json:"database_name"`
	Service      string `json:"service,omitempty"`

	Hits []peerHit `json:"hits,omitempty"`
	// Notes say what a scan may have missed. It is Partial if it ran out of time.
	Notes   []string `json:"notes,omitempty"`
	Partial bool     `json:"partial,omitempty"`

	// Events are not linked, and have only the deliveries that the inbox has rows for.
	Events    []TraceEvent `json:"events,omitempty"`
	Truncated bool         `json:"truncated,omitempty"`
	// Sagas are those that have a term as their id, or one of Events as a step.
	Sagas []Saga `json:"sagas,omitempty"`
	// InboxSince is the time before which the inbox may have forgotten a message.
	InboxSince time.Time          `json:"inbox_since,omitzero"`
	Blocks     map[string][]Block `json:"blocks,omitempty"`

	Readers   []peerReader    `json:"readers,omitempty"`
	Published []peerPublished `json:"published,omitempty"`
}

// peerReader is a handler on one topic.
type peerReader struct {
	Place
	Handler string `json:"handler"`
	Topic   string `json:"topic"`
	// Types is nil if it takes them all.
	Types   []string  `json:"types"`
	StartAt time.Time `json:"start_at,omitzero"`
}

// AnswerPeer answers another service from this database alone: it asks no peer in turn.
// It serves the admin listener, and is not part of the public API.
func (a *Admin) AnswerPeer(ctx context.Context, q PeerQuestion) (PeerAnswer, error) {
	if len(q.Find)+len(q.Scan) > maxTerms || len(q.Follow) > maxAcross {
		return PeerAnswer{}, invalid("the question is too large: give at most %d terms and %d ids", maxTerms, maxAcross)
	}
	for _, term := range slices.Concat(q.Find, q.Scan, q.Follow) {
		if err := checkText("id", term); err != nil {
			return PeerAnswer{}, err
		}
	}
	q.scanTime = scanTime
	answer, err := a.answer(ctx, q)
	for _, e := range answer.Events { // so that a large trace fits in an answer
		for i, d := range e.Deliveries {
			latest := d.Errors[max(len(d.Errors)-3, 0):]
			for j := range latest {
				latest[j].Error = text.Clip(latest[j].Error, maxText)
			}
			e.Deliveries[i].Errors = latest
		}
	}
	return answer, err
}

func (a *Admin) answer(ctx context.Context, q PeerQuestion) (answer PeerAnswer, err error) {
	err = a.report(ctx, store.Timeout, func(ctx context.Context, r *store.Report) error {
		database, err := store.Row[struct{ ID, Name, Service string }](ctx, r, store.Whereabouts())
		answer.Database, answer.DatabaseName, answer.Service = database.ID, database.Name, cmp.Or(database.Service, a.cfg.Service)
		if err == nil && len(q.Find) > 0 {
			answer.Hits, err = findHits(ctx, r, q.Find)
		}
		if err == nil && len(q.Find) > 0 {
			err = answer.findSagas(ctx, r, q.Find)
		}
		if err == nil && (q.Map || len(q.Follow) > 0) {
			answer.Readers, err = store.Rows[peerReader](ctx, r, store.Readers())
		}
		if err == nil && q.Map {
			answer.Published, err = store.Rows[peerPublished](ctx, r, store.Published(mapSample))
		}
		if err != nil || len(q.Follow) == 0 {
			return err
		}
		policy, err := housekeeping.ReadPolicy(ctx, r, a.cfg.Retention)
		if err != nil {
			return err
		}
		answer.InboxSince = time.Now().Add(-policy.Inbox())
		if answer.Blocks, err = readBlocks(ctx, r); err != nil {
			return err
		}
		if err := follow(ctx, r, q.Follow, &answer); err != nil {
			return err
		}
		return answer.followSagas(ctx, r)
	})
	if err == nil && len(q.Scan) > 0 {
		err = a.scan(ctx, q.Scan, q.scanTime, &answer)
	}
	return answer, err
}

// sound reports whether a peer's answer can be used: its ids go to the other databases,
// which would refuse the whole question for one that is no text.
func (answer PeerAnswer) sound() bool {
	_, err := json.Marshal(answer)
	for _, hit := range answer.Hits {
		err = cmp.Or(err, checkText("id", hit.ID))
	}
	for _, e := range answer.Events {
		err = cmp.Or(err, checkText("id", e.ID), checkText("id", e.CausationID))
		if len(e.Effects) > 0 || slices.ContainsFunc(e.Changes, func(c AuditEntry) bool { return c.Action == "" }) {
			return false
		}
	}
	return err == nil && answer.Database != ""
}
