package consume

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/tailrace-go/tailrace/internal/store"
)

// rateWindow is the time over which a heartbeat's rates are taken.
const rateWindow = 30 * time.Second

// heartbeat tells operators that this process runs its handlers, and how they do. Only the poll uses it.
type heartbeat struct {
	instance string
	sentAt   time.Time
}

// activity is one handler's work. Workers only add to the counts; the poll has the rest.
type activity struct {
	applied, failed, outcomes, capWait atomic.Int64
	// scheduler is set on the first of peers, before the poll starts.
	scheduler *Scheduler

	samples  []sample // oldest first
	activeAt time.Time
	fronts   map[front]time.Time // since when each has been seen
}

type sample struct {
	at                                 time.Time
	applied, failed, outcomes, capWait int64
}

// front is a partition's oldest unfinished message.
type front struct {
	partition *Partition
	arrival   uint64
}

func (a *activity) count(outcome Outcome, messages int, took time.Duration) {
	switch outcome {
	case Applied:
		a.applied.Add(int64(messages))
	case Failed:
		a.failed.Add(int64(messages))
	case Capped:
		a.capWait.Add(int64(took))
	default:
		a.outcomes.Add(1)
	}
}

// beat is the poll's share: one statement for all handlers, and only now and then. A
// failure is left for the next beat to make up for, unless waiting cannot fix it.
func (c *Consumer) beat(ctx context.Context) error {
	if time.Since(c.heartbeat.sentAt) < store.HeartbeatInterval {
		return nil
	}
	if c.heartbeat.instance == "" {
		host, _ := os.Hostname() // only a hint for operators
		c.heartbeat.instance = fmt.Sprintf("%s pid %d (%.8s)", host, os.Getpid(), uuid.NewString())
	}
	c.heartbeat.sentAt = time.Now()
	err := c.store.Instances.Beat(ctx, c.heartbeat.instance, false, c.heartbeats())
	if err != nil && !store.Misconfigured(err) {
		c.cfg.Logger.Debug("cannot store the heartbeat", "error", err)
		return nil
	}
	return err
}

// lastBeat says that the instance has stopped. Without it, that shows a few beats later.
func (c *Consumer) lastBeat(stop context.Context) {
	if c.heartbeat.instance == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(stop), min(time.Second, c.cfg.ShutdownTimeout/10))
	defer cancel()
	if err := c.store.Instances.Beat(ctx, c.heartbeat.instance, true, c.heartbeats()); err != nil {
		c.cfg.Logger.Debug("cannot store the last heartbeat", "error", err)
	}
}

func (c *Consumer) heartbeats() []store.Heartbeat {
	beats := make([]store.Heartbeat, len(c.handlers))
	for i, h := range c.handlers {
		report := h.activity.report(time.Now(), h.pause.left() > 0 || h.breaker.isOpen())
		report.Slowest = h.spec.Settings.Timeout.Seconds()
		if rate := h.spec.Rate; rate.Count > 0 {
			report.RateLimit = float64(rate.Count) / rate.Per.Seconds()
			report.Slowest += float64(h.spec.BatchSize) / report.RateLimit
		}
		report.OwnBroker = len(c.cfg.Kafka.Brokers) == 0 && c.cfg.RabbitMQ.URL == ""
		beats[i] = store.Heartbeat{Handler: h.controlID(), Inbox: h.id.Load(), Report: report}
	}
	return beats
}

// report does not count the time for which the handler is blocked as idle.
func (a *activity) report(now time.Time, blocked bool) (r store.InstanceReport) {
	latest := sample{now, a.applied.Load(), a.failed.Load(), a.outcomes.Load(), a.capWait.Load()}
	if len(a.samples) == 0 {
		a.samples, a.activeAt = []sample{{at: now}}, now
	}
	if last := a.samples[len(a.samples)-1]; blocked || last.applied+last.failed+last.outcomes != latest.applied+latest.failed+latest.outcomes {
		a.activeAt = now
	}
	for a.samples = append(a.samples, latest); now.Sub(a.samples[1].at) >= rateWindow; {
		a.samples = a.samples[1:]
	}
	first := a.samples[0]
	seconds := max(now.Sub(first.at), store.HeartbeatInterval).Seconds()
	r.Applied, r.Failed = float64(latest.applied-first.applied)/seconds, float64(latest.failed-first.failed)/seconds
	r.CapWaiters, r.Idle = time.Duration(latest.capWait-first.capWait).Seconds()/seconds, now.Sub(a.activeAt).Seconds()
	if a.scheduler != nil {
		a.look(now, &r)
	}
	return r
}

// look adds what the scheduler holds of the broker's messages.
func (a *activity) look(now time.Time, r *store.InstanceReport) {
	s, fronts := a.scheduler, map[front]time.Time{}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.partitions {
		if p == s.parked {
			continue
		}
		r.Partitions, r.Unfinished = r.Partitions+1, r.Unfinished+p.unfinished.Len()
		if oldest := p.unfinished.Front(); oldest != nil {
			f := front{p, oldest.Value.(*Message).arrival}
			if fronts[f] = a.fronts[f]; fronts[f].IsZero() {
				fronts[f] = now
			}
			r.Stuck = max(r.Stuck, now.Sub(fronts[f]).Seconds())
		}
	}
	a.fronts = fronts
}
