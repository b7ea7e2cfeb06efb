package admin

import (
	"cmp"
	"fmt"
	"time"
)

const (
	messagesWait = "Messages wait in the broker, in order, for as long as it keeps them."
	handlerPage  = "handler?name=NAME"
)

var handlingConditions = []condition{
	{
		kind: "gap", level: LevelCritical, alert: "TailraceHandlerGap",
		find: func(s *Status) []symptom {
			return inEach(s.Gaps, func(g Gap) symptom {
				return symptom{handler: g.Handler, since: g.FoundAt, detail: g.String() + " " + g.Fix()}
			})
		},
		what: func(t tally) string { return "Kafka lost records that " + t.subject + " may not have read" },
		safe: "The handler goes on with what is left. The producer's history may still have the events.",
		fix:  "Have the producer resend them, and then accept the gaps.", page: handlerPage,
	},
	{
		kind: "group_shared", level: LevelCritical, alert: "TailraceGroupShared",
		find: func(s *Status) []symptom {
			return inEach(s.SharedGroups, func(g SharedGroup) symptom { return symptom{handler: g.Handler, detail: g.String()} })
		},
		what: func(t tally) string { return t.verb("runs", "run") + " on more than one database" },
		safe: "This database misses nothing, but the copy repeats outside calls and events.", fix: "Stop the service that runs on the copy.",
	},
	{
		kind: "no_consumer", level: LevelCritical, alert: "TailraceNoConsumer",
		find: inHandlers(unlessPaused(func(_ *Status, h HandlerStatus) (symptom, bool) {
			return symptom{count: h.lag() + h.Parked, since: h.IdleSince}, h.Stopped && (h.lag()+h.Parked > 0 || h.LagUnknown)
		})),
		what: func(t tally) string {
			return t.verb("is", "are") + " not running" + andWaiting(t.count, "message waits", "messages wait")
		},
		safe: messagesWait, fix: "Start the service, with the consumer role. If it runs already, read its log.", page: handlerPage,
		explains: []string{"breaker_open", "messages_parked", "route_awaited", "key_held", "handler_stalled", "handler_behind"},
	},
	{
		kind: "dead_letters", level: LevelCritical, alert: "TailraceDeadLetters",
		find: inHandlers(func(s *Status, h HandlerStatus) (symptom, bool) {
			detail := fmt.Sprintf("Handler %s has given up on %s%s.", h.Handler, counted(h.Dead, "message", "messages"), andHeld(h.Held))
			return symptom{count: h.Dead, since: before(s.At, h.OldestDeadAge), detail: detail}, h.Dead > 0
		}),
		what: func(t tally) string { return counted(t.count, "dead letter needs you", "dead letters need you") },
		safe: "They are kept. Later messages of their keys are held, and other keys flow.",
		fix:  "See why they failed, fix that and replay them; or discard them.", command: "tailrace list --state dead", page: "list?state=dead",
		explains: []string{"key_held"},
	},
	{
		kind: "handler_paused", level: LevelWarning, alert: "TailraceHandlerPaused",
		find: inHandlers(blockedBy(BlockPause)),
		what: func(t tally) string { return t.verb("is", "are") + " paused" },
		safe: messagesWait, fix: "Resume once the reason is gone.", command: "tailrace resume NAME", page: handlerPage,
	},
	{
		kind: "breaker_open", level: LevelWarning, alert: "TailraceBreakerOpen",
		find: inHandlers(unlessPaused(blockedBy(BlockBreaker))),
		what: func(t tally) string { return "The outside calls of " + t.subject + " are failing" },
		safe: "The breaker is open, so messages wait and spend no attempts.",
		fix:  "Fix the provider, or the credentials for it. The breaker closes when a call succeeds.", page: handlerPage,
		explains: []string{"messages_parked", "key_held", "handler_stalled", "handler_behind"},
	},
	{
		kind: "handler_throttled", level: LevelWarning, alert: "TailraceHandlerThrottled",
		find: inHandlers(blockedBy(BlockErrorPause)),
		what: func(t tally) string { return "An error has paused " + t.subject },
		safe: messagesWait, fix: "It goes on by itself. If a provider throttles it, give it a rate limit below the provider's.",
		command: "tailrace resume NAME", page: handlerPage,
		explains: []string{"handler_stalled", "handler_behind"},
	},
	{
		kind: "handler_stalled", level: LevelWarning, alert: "TailraceHandlerLag",
		find: inHandlers(unlessPaused(func(_ *Status, h HandlerStatus) (symptom, bool) {
			return symptom{count: h.lag(), since: h.IdleSince}, h.Stalled || h.Stopped && h.lag() > 0
		})),
		what: func(t tally) string {
			return t.verb("makes", "make") + " no progress" + andWaiting(t.count, "message waits", "messages wait")
		},
		safe: messagesWait, fix: "Read the log of its instances: they may be unable to reach the broker or the database.", page: handlerPage,
		explains: []string{"handler_behind"},
	},
	{
		kind: "messages_parked", level: LevelWarning, alert: "TailraceMessagesParked",
		find: inHandlers(unlessPaused(findRetries)),
		what: func(t tally) string {
			return t.verb("is", "are") + " retrying " + counted(t.count, "parked message", "parked messages")
		},
		safe: "They are kept and tried again. Later messages of their keys are held, and other keys flow.",
		fix:  "See why they fail, and fix that before they run out of attempts.", command: "tailrace list --state parked", page: "list?state=parked",
		explains: []string{"key_held"},
	},
	{
		kind: "route_awaited", level: LevelWarning, alert: "TailraceMessagesParked",
		find: func(s *Status) (all []symptom) {
			for _, w := range s.Waiting {
				all = append(all, when(s.At.Sub(w.Since) > passing, symptom{handler: w.Handler, since: w.Since, detail: w.String()})...)
			}
			return all
		},
		what: func(t tally) string { return t.verb("has", "have") + " messages that no running version takes" },
		safe: "They are kept, and spend no attempts.", fix: "Deploy a version that has the route, or declare that it is dropped.", page: handlerPage,
		explains: []string{"key_held"},
	},
	startAwaited,
	{
		kind: "key_held", level: LevelWarning, alert: "TailraceKeyHeld",
		find: inHandlers(unlessPaused(func(s *Status, h HandlerStatus) (symptom, bool) {
			return symptom{since: before(s.At, h.OldestHeldAge)}, h.OldestHeldAge.Duration() > 30*time.Minute
		})),
		what: func(t tally) string { return t.verb("has", "have") + " held a key for over 30 minutes" },
		safe: "Its messages are kept in order, and other keys flow.",
		fix:  "See what they wait behind, and fix that.", command: "tailrace list --state held", page: "list?state=held",
	},
	{
		kind: "handler_behind", level: LevelWarning, alert: "TailraceHandlerLag",
		find: inHandlers(unlessPaused(func(s *Status, h HandlerStatus) (symptom, bool) {
			keepsUp := h.OldestUnreadAge > 0 && h.OldestUnreadAge.Duration() < time.Minute // a fast one has many in flight
			return symptom{count: h.lag(), since: before(s.At, h.OldestUnreadAge)}, h.lag() > 10_000 && !keepsUp
		})),
		what: func(t tally) string {
			return t.verb("is ", "are ") + counted(t.count, "message", "messages") + " behind"
		},
		safe: messagesWait, fix: "If the lag does not fall, add instances, or raise the handler's Concurrency or BatchSize.", page: handlerPage,
	},
	{
		kind: "rate_limit_reached", level: LevelWarning, alert: "TailraceRateLimitReached",
		find: inHandlers(func(_ *Status, h HandlerStatus) (symptom, bool) {
			return symptom{}, h.RateLimit > 0 && h.Rate+h.ErrorRate > 0.9*h.RateLimit
		}),
		what: func(t tally) string { return t.verb("runs at its", "run at their") + " rate limit" },
		safe: messagesWait, fix: "If the lag keeps growing, get a higher limit from the provider, and raise RateLimit.", page: handlerPage,
	},
	{
		kind: "in_flight_cap_reached", level: LevelWarning, alert: "TailraceInFlightCapReached",
		find: inHandlers(func(_ *Status, h HandlerStatus) (symptom, bool) { return symptom{}, h.CapWaiters > 0.9 }),
		what: func(t tally) string { return t.verb("runs at its", "run at their") + " cap on calls in flight" },
		safe: messagesWait, fix: "If the lag keeps growing, see whether the provider has slowed down, or raise MaxInFlight.", page: handlerPage,
	},
	{
		kind: "handler_stopped", level: LevelWarning,
		find: inHandlers(unlessPaused(func(_ *Status, h HandlerStatus) (symptom, bool) {
			return symptom{since: h.IdleSince}, h.Stopped && h.lag()+h.Parked == 0 && !h.LagUnknown
		})),
		what: func(t tally) string { return t.verb("is", "are") + " not running" },
		safe: messagesWait, fix: "Start the service, with the consumer role.", page: handlerPage,
	},
	{
		kind: "lag_unknown", level: LevelWarning, alert: "TailraceLagUnknown",
		find: inHandlers(func(s *Status, h HandlerStatus) (symptom, bool) {
			return symptom{detail: cmp.Or(gist(s.BrokerTrouble), "There is no broker to ask: set TAILRACE_KAFKA_BROKERS or TAILRACE_RABBITMQ_URL.")}, h.LagUnknown
		}),
		what: func(t tally) string { return "Lag is unknown for " + t.subject },
		safe: "The other figures come from the database, and are right.", fix: "Fix the cause above. Until then a handler can fall behind unseen.",
	},
}

type handlerCheck = func(*Status, HandlerStatus) (symptom, bool)

// unlessPaused is for what an operator's pause is expected to cause.
func unlessPaused(find handlerCheck) handlerCheck {
	return func(s *Status, h HandlerStatus) (symptom, bool) {
		found, holds := find(s, h)
		return found, holds && h.Block(BlockPause) == nil
	}
}

func blockedBy(kind BlockKind) handlerCheck {
	return func(_ *Status, h HandlerStatus) (symptom, bool) {
		b := h.Block(kind)
		if b == nil {
			return symptom{}, false
		}
		return symptom{since: b.Since, detail: fmt.Sprintf("Handler %s is %s", h.Handler, b)}, true
	}
}

// findRetries passes over a busy handler's few fresh retries: under a tenth of what it has lately applied.
func findRetries(s *Status, h HandlerStatus) (symptom, bool) {
	retries := h.Parked
	for _, w := range s.Waiting {
		if w.Handler == h.Handler {
			retries -= w.Keys
		}
	}
	for _, w := range s.AwaitedStarts {
		if w.Handler == h.Handler {
			retries -= w.Sagas
		}
	}
	passes := h.OldestParkedAge.Duration() < passing && float64(retries) < h.Rate*passing.Seconds()/10
	return symptom{count: retries, since: before(s.At, h.OldestParkedAge)}, retries > 0 && !passes
}
