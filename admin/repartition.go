package admin

import (
	"context"
	"slices"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
)

// GrownTopic is a topic that has gained partitions. The forwarder keeps each key in
// its old partition until no consumer could read the key out of order.
type GrownTopic struct {
	Topic           string    `json:"topic"`
	Partitions      int       `json:"partitions"`
	PartitionsInUse int       `json:"partitions_in_use"`
	Since           time.Time `json:"since"`
	WaitingFor      string    `json:"waiting_for"`
	// Forced is set from [Admin.Repartition] until the forwarder has acted on it.
	Forced bool `json:"forced,omitempty"`
}

// Repartition has the forwarder use all of a grown topic's partitions without waiting
// for its consumer groups. A consumer other than Tailrace that is behind may then read a key out of order.
func (a *Admin) Repartition(ctx context.Context, topic string, change Change) (Result, error) {
	change, err := change.tidy()
	if err != nil {
		return Result{}, err
	}
	if err := change.checkFinal("repartition"); err != nil {
		return Result{}, err
	}
	if err := tidyText("topic", &topic); err != nil {
		return Result{}, err
	}
	grown, err := ask[GrownTopic](ctx, a, store.Timeout, store.GrownTopics())
	if err != nil {
		return Result{}, err
	}
	i := slices.IndexFunc(grown, func(g GrownTopic) bool { return g.Topic == topic })
	if i < 0 {
		return Result{}, notFound(`topic %q is not waiting to use new partitions: "tailrace status" lists those that are, `+
			"once a forwarder has noticed them", topic)
	}
	result := Result{DryRun: true, Matched: 1, Warnings: []string{"consumers other than Tailrace may read keys out of order, since the topic waits for " + grown[i].WaitingFor}}
	if change.DryRun {
		return result, nil
	}
	if change.Confirm != nil && !change.Confirm(result) {
		return result, ErrDeclined
	}
	entry, err := a.store.Audit.Change(ctx, func(ctx context.Context, tx store.Tx) (store.AuditEntry, error) {
		n, err := a.store.Topics.Force(ctx, tx, topic)
		return store.AuditEntry{Actor: change.Actor, Action: "repartition", Target: describe("topic", topic), Reason: change.Reason, Changed: int(n)}, err
	})
	if err != nil {
		return Result{}, explain(err)
	}
	result.DryRun, result.Changed = false, entry.Changed
	return result, nil
}
