package admin

import (
	"context"
	"slices"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
)

// Instance is a process that runs a handler. Its figures are a few seconds old at most.
type Instance struct {
	Name      string    `json:"name"`
	StartedAt time.Time `json:"started_at"`
	SeenAt    time.Time `json:"seen_at"`
	// Partitions is the partitions or queues that it reads, and Unfinished what it holds of them.
	Partitions int     `json:"partitions"`
	Unfinished int64   `json:"unfinished"`
	Rate       float64 `json:"rate_per_second"`
	ErrorRate  float64 `json:"errors_per_second"`
}

// activity is what a handler's heartbeats say besides, those of stopped instances among them.
type activity struct {
	seenAt, activeAt, stuckSince time.Time
	slowest                      time.Duration
	ownBroker                    bool
}

type heartbeat struct {
	Handler, Instance string
	Own, Reads, Live  bool
	StartedAt         time.Time `json:"started_at"`
	SeenAt            time.Time `json:"seen_at"`
	Report            store.InstanceReport
}

func (s *Status) readInstances(ctx context.Context, r *store.Report) error {
	beats, err := store.Rows[heartbeat](ctx, r, store.HandlerInstances())
	for i := range s.Handlers {
		h := &s.Handlers[i]
		h.Instances = []Instance{}
		for _, beat := range beats {
			if beat.Handler == h.Handler {
				h.addHeartbeat(beat)
			}
		}
	}
	return err
}

func (h *HandlerStatus) addHeartbeat(beat heartbeat) {
	a, report := &h.activity, beat.Report
	ago := func(seconds float64) time.Time { return beat.SeenAt.Add(-Seconds(seconds).Duration()) }
	a.seenAt, a.activeAt = latest(a.seenAt, beat.SeenAt), latest(a.activeAt, ago(report.Idle))
	a.slowest, a.ownBroker = max(a.slowest, Seconds(report.Slowest).Duration()), report.OwnBroker
	if !beat.Live {
		return
	}
	i := slices.IndexFunc(h.Instances, func(other Instance) bool { return other.Name == beat.Instance })
	if i < 0 {
		i, h.Instances = len(h.Instances), append(h.Instances, Instance{Name: beat.Instance, StartedAt: beat.StartedAt, SeenAt: beat.SeenAt})
	}
	instance := &h.Instances[i]
	if beat.Reads {
		instance.Partitions, instance.Unfinished = instance.Partitions+report.Partitions, instance.Unfinished+int64(report.Unfinished)
		if report.Stuck > 0 {
			a.stuckSince = earliest(a.stuckSince, ago(report.Stuck))
		}
	}
	if beat.Own {
		instance.Rate, instance.ErrorRate = instance.Rate+report.Applied, instance.ErrorRate+report.Failed
		h.Rate, h.ErrorRate = h.Rate+report.Applied, h.ErrorRate+report.Failed
		h.RateLimit, h.CapWaiters = report.RateLimit, max(h.CapWaiters, report.CapWaiters)
	}
}

// assess sets what takes both the heartbeats and the broker's word. The consumers that
// the broker counts include those of the first release, which has no heartbeat.
func (h *HandlerStatus) assess(now time.Time, consumers int, counted bool) {
	a := h.activity
	subscribes, heard := h.ConsumerGroup != "" && len(h.Topics) > 0 && !h.Retired, !a.seenAt.IsZero()
	h.LagUnknown = subscribes && h.Lag == nil && !a.ownBroker
	if len(h.Instances) == 0 && consumers == 0 && now.Sub(a.seenAt) > handover {
		h.Stopped = subscribes && (heard || counted) || h.Parked > 0 && (heard || h.Retired)
	}
	if h.Stopped {
		h.IdleSince = a.seenAt
		return
	}
	// A message that has only just come to an idle handler is no sign of a stall.
	waiting := earliest(a.stuckSince, before(now, h.OldestUnreadAge))
	if waiting.IsZero() && h.lag() > 0 && (len(h.Instances) == 0 || counted && consumers == 0) {
		waiting = a.activeAt // RabbitMQ gives no age, but nothing reads the queue
	}
	if since := latest(waiting, latest(a.activeAt, h.MovedAt)); heard && !waiting.IsZero() && now.Sub(since) > a.slowest+stallMargin {
		h.Stalled, h.IdleSince = true, since
	}
}

// before is the time at which something of that age began, and zero for no age.
func before(now time.Time, age Seconds) time.Time {
	if age == 0 {
		return time.Time{}
	}
	return now.Add(-age.Duration())
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
