package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tailrace-go/tailrace/broker/kafkaclient"
	"github.com/tailrace-go/tailrace/internal/store"
)

// Destination is where [Admin.Seek] moves a handler. Set one of Start, End, Time and Offset.
type Destination struct {
	// Topic and Partition narrow the seek. An Offset needs them, unless there is only one.
	Topic     string `json:"topic,omitempty"`
	Partition *int32 `json:"partition,omitempty"`

	// Start is the oldest record that Kafka has, and End lies past the newest.
	Start bool `json:"start,omitempty"`
	End   bool `json:"end,omitempty"`
	// Time is the first record whose timestamp is not before it.
	Time   time.Time `json:"time,omitzero"`
	Offset *int64    `json:"offset,omitempty"`
}

// Move is what a seek or a rebuild does in one partition.
type Move struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      int64  `json:"from_offset"`
	To        int64  `json:"to_offset"`
}

func (d Destination) check() error {
	given := slices.DeleteFunc([]bool{d.Start, d.End, !d.Time.IsZero(), d.Offset != nil}, func(set bool) bool { return !set })
	if len(given) != 1 {
		return invalid("a seek has one destination: give the start, the end, a time or an offset")
	}
	return checkPeriod(d.Time, time.Time{})
}

func (d Destination) String() string {
	to, partition := stamp(d.Time), ""
	switch {
	case d.Start:
		to = "start"
	case d.End:
		to = "end"
	case d.Offset != nil:
		to = strconv.FormatInt(*d.Offset, 10)
	}
	if d.Partition != nil {
		partition = strconv.Itoa(int(*d.Partition))
	}
	return describe("topic", d.Topic, "partition", partition, "to", to)
}

// Seek moves a handler's stored positions. Running instances finish their transactions and
// go on from there. Going back, the handler still passes over what its inbox knows: to apply
// messages again, use [Admin.Rebuild]. Parked messages and dead letters stay as they are.
func (a *Admin) Seek(ctx context.Context, handler string, to Destination, change Change) (Result, error) {
	if err := to.check(); err != nil {
		return Result{}, err
	}
	if err := tidyText("topic", &to.Topic); err != nil {
		return Result{}, err
	}
	s, err := a.prepareSeek(ctx, "seek", handler, change)
	if err != nil {
		return Result{}, err
	}
	if err := s.locate(ctx, to); err != nil {
		return Result{}, err
	}
	var ahead, back int64
	for _, m := range s.moves {
		ahead, back = ahead+max(m.To-m.From, 0), back+max(m.From-m.To, 0)
	}
	if ahead > 0 {
		s.warn("the handler will never apply what lies in the %d offsets that it skips", ahead)
	}
	if back > 0 {
		s.warn("of the %d offsets that it reads again, the handler passes over what its inbox knows, "+
			"and applies again what it applied before the inbox's retention", back)
	}
	for _, r := range s.shared {
		s.warn("handler %s has routes on topic %s that are read from the positions of handler %s, and move only with those", r.Handler, r.Topic, r.Reader)
	}
	return s.carryOut(ctx, to.String(), func(ctx context.Context, tx store.Tx) error {
		return a.store.Positions.Seek(ctx, tx, s.handler.ID, s.moves, false)
	})
}

// seeking is a seek or a rebuild that is being worked out.
type seeking struct {
	admin  *Admin
	action string
	change Change

	handler       handlerName
	subscriptions []subscription
	shared        []struct{ Handler, Reader, Topic string }
	moves         []store.Jump
	warnings      []string
}

func (s *seeking) warn(format string, args ...any) {
	s.warnings = append(s.warnings, fmt.Sprintf(format, args...))
}

func (a *Admin) prepareSeek(ctx context.Context, action, handler string, change Change) (s *seeking, err error) {
	s = &seeking{admin: a, action: action}
	if s.change, err = change.tidy(); err != nil {
		return nil, err
	}
	if a.kafka == nil {
		return nil, invalid("a %s needs Kafka, which keeps records after they are read: give --kafka-brokers. "+
			`RabbitMQ has no positions, so there use "tailrace resend"`, action)
	}
	if err := change.checkFinal("a " + action); err != nil {
		return nil, err
	}
	err = a.report(ctx, store.Timeout, func(ctx context.Context, r *store.Report) error {
		if s.handler, err = handlerNamed(ctx, r, handler); err != nil {
			return err
		}
		if s.shared, err = store.Rows[struct{ Handler, Reader, Topic string }](ctx, r, store.SharedRoutes(s.handler.ID)); err != nil {
			return err
		}
		s.subscriptions, err = readSubscriptions(ctx, r)
		return err
	})
	if err != nil {
		return nil, err
	}
	s.subscriptions = slices.DeleteFunc(s.subscriptions, func(sub subscription) bool { return sub.HandlerID != s.handler.ID || sub.Group == "" })
	switch {
	case len(s.subscriptions) == 0 && len(s.shared) > 0:
		return nil, invalid("the routes of handler %s are read from the positions of handler %s, where they began: name that one", s.handler.Name, s.shared[0].Reader)
	case len(s.subscriptions) == 0:
		return nil, invalid("handler %s has no stored positions: it has retired, or it subscribes by its own means, so use Kafka's tools", s.handler.Name)
	}
	ctx, cancel := context.WithTimeout(ctx, a.cfg.Kafka.Timeout)
	defer cancel()
	group := s.subscriptions[0].Group
	members, err := a.kafka.Members(ctx, group)
	if err != nil {
		return nil, fmt.Errorf("describe consumer group %s: %w", group, err)
	}
	if hosts := members[group][""]; len(hosts) > 0 {
		return nil, invalid("handler %s runs on %s with a release that stores no positions, and would not follow: finish the upgrade first",
			s.handler.Name, strings.Join(hosts, ", "))
	}
	return s, nil
}

// locate works out the moves. With no destination, they lead to the handler's own start.
func (s *seeking) locate(ctx context.Context, to Destination) error {
	ctx, cancel := context.WithTimeout(ctx, s.admin.cfg.Kafka.Timeout)
	defer cancel()
	s.moves = nil
	var topics []string
	for _, sub := range s.subscriptions {
		if topics = append(topics, sub.Topic); to.Topic == "" || to.Topic == sub.Topic {
			if err := s.locateIn(ctx, sub, to); err != nil {
				return fmt.Errorf("topic %s: %w", sub.Topic, err)
			}
		}
	}
	switch {
	case to.Topic != "" && !slices.Contains(topics, to.Topic):
		return notFound("handler %s does not read topic %q: use one of %s", s.handler.Name, to.Topic, strings.Join(topics, ", "))
	case len(s.moves) == 0:
		return notFound("handler %s reads no such partition: see them all with --dry-run, and without --partition", s.handler.Name)
	case to.Offset != nil && len(s.moves) > 1:
		return invalid("an offset belongs to one partition, and %d are chosen: give --topic and --partition", len(s.moves))
	}
	return nil
}

func (s *seeking) locateIn(ctx context.Context, sub subscription, to Destination) error {
	at := to.Time
	if to == (Destination{}) {
		at = sub.StartAt
	}
	log, err := s.admin.kafka.Log(ctx, sub.Topic, at)
	if err != nil {
		return err
	}
	partitions := slices.Sorted(maps.Keys(log.Spans))
	commits, err := s.admin.kafka.Committed(ctx, sub.Group, sub.Topic, partitions)
	if err != nil {
		return err
	}
	for _, p := range partitions {
		if to.Partition != nil && *to.Partition != p {
			continue
		}
		span := log.Spans[p]
		m := store.Jump{Topic: sub.Topic, Partition: p, TopicID: log.TopicID, From: sub.offsetIn(log, p, commits[p]), To: span.First, End: span.End}
		switch {
		case to.End:
			m.To = span.End
		case to.Offset != nil:
			if m.To = *to.Offset; (m.To < span.First || m.To > span.End) && (to.Partition != nil || len(partitions) == 1) {
				return invalid("offset %d is outside partition %d: give one from %d to %d", m.To, p, span.First, span.End)
			}
		case !to.Time.IsZero():
			m.To = log.At[p]
		case !at.IsZero():
			if m.To = log.At[p]; sub.StartOffsets != nil && sub.StartOffsets[p] >= 0 {
				m.To = max(min(sub.StartOffsets[p], m.To), span.First)
			}
		}
		s.moves = append(s.moves, m)
	}
	return nil
}

// offsetIn is where the handler would go on in a partition.
func (sub subscription) offsetIn(log kafkaclient.Log, partition int32, commit kafkaclient.Commit) int64 {
	offset, span := max(commit.Inherited(), sub.StartOffsets[partition]), log.Spans[partition]
	if i := slices.IndexFunc(sub.positions, func(p storedPosition) bool { return p.Partition == partition }); i >= 0 {
		if offset = sub.positions[i].Offset; sub.positions[i].TopicID != log.TopicID && sub.positions[i].TopicID != "" {
			offset = span.First
		}
	}
	return min(max(offset, span.First), span.End)
}

func (s *seeking) result() Result {
	r := Result{DryRun: true, Matched: len(s.moves), Warnings: s.warnings}
	for _, m := range s.moves {
		r.Moves = append(r.Moves, Move{m.Topic, m.Partition, m.From, m.To})
	}
	return r
}

// carryOut previews, and then runs apply while none of the handler's transactions does.
func (s *seeking) carryOut(ctx context.Context, asked string, apply func(context.Context, store.Tx) error) (Result, error) {
	if s.change.DryRun {
		return s.result(), nil
	}
	if s.change.Confirm != nil && !s.change.Confirm(s.result()) {
		return s.result(), ErrDeclined
	}
	entry, err := s.admin.store.Audit.Change(ctx, func(ctx context.Context, tx store.Tx) (store.AuditEntry, error) {
		if err := s.admin.store.Positions.Lock(ctx, tx, s.handler.ID); err != nil {
			return store.AuditEntry{}, fmt.Errorf(`wait for the handler's transactions: %w: if they are slow, run "tailrace pause" first`, err)
		}
		err := apply(ctx, tx)
		moves := make([]string, len(s.moves))
		for i, m := range s.moves {
			moves[i] = fmt.Sprintf("%s/%d:%d>%d", m.Topic, m.Partition, m.From, m.To)
		}
		target := strings.TrimSpace(describe("handler", s.handler.Name)+" "+asked) + " " + describe("moves", strings.Join(moves, " "))
		return store.AuditEntry{Actor: s.change.Actor, Action: s.action, Target: target, Reason: s.change.Reason, Changed: len(moves)}, err
	})
	if err != nil {
		return Result{}, explain(err)
	}
	result := s.result()
	result.DryRun, result.Changed = false, entry.Changed
	return result, nil
}
