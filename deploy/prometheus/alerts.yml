# Alerts for Tailrace. Each has an entry of the same name in docs/operating.md.
#
# The verdict of `tailrace status` and the dashboard has the same conditions, without the wait.
#
# Every instance reports the same figures from the database, so the rules take the
# greatest within a job. Give each database a job of its own.
groups:
  - name: tailrace
    rules:
      - alert: TailraceDown
        # With no instance left, no other rule has anything to go by.
        expr: max by (job) (last_over_time(tailrace_database_up[1d])) unless max by (job) (tailrace_database_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No instance of {{ $labels.job }} reports any more
          runbook: docs/operating.md#tailracedown

      - alert: TailraceDatabaseUnreachable
        expr: max by (job) (tailrace_database_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No instance of {{ $labels.job }} can read the outbox
          runbook: docs/operating.md#tailracedatabaseunreachable

      - alert: TailraceBrokerUnreachable
        expr: max by (job) (tailrace_broker_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No instance of {{ $labels.job }} gets an answer from the broker
          runbook: docs/operating.md#tailracebrokerunreachable

      - alert: TailraceNoForwarder
        expr: max by (job) (tailrace_forwarder_active) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No forwarder is sending the events of {{ $labels.job }}
          runbook: docs/operating.md#tailracenoforwarder

      - alert: TailraceTopicPaused
        expr: max by (job, topic) (tailrace_topic_paused) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The broker takes no events for {{ $labels.topic }}
          runbook: docs/operating.md#tailracetopicpaused

      - alert: TailraceBacklogOld
        expr: max by (job, topic) (tailrace_oldest_unsent_age_seconds) > 300
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: An event for {{ $labels.topic }} has been unsent for over 5 minutes
          runbook: docs/operating.md#tailracebacklogold

      - alert: TailraceScheduledLate
        expr: max by (job) (tailrace_scheduled_overdue_seconds) > 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A scheduled event is over a minute overdue
          runbook: docs/operating.md#tailracescheduledlate

      - alert: TailraceFailedEvents
        expr: max by (job, topic) (tailrace_failed_events) > 0
        labels: {severity: critical}
        annotations:
          summary: "Events that the broker refused for {{ $labels.topic }}: {{ $value }}"
          runbook: docs/operating.md#tailracefailedevents

      - alert: TailraceDeadLetters
        expr: max by (job, handler) (tailrace_dead_letters) > 0
        labels: {severity: critical}
        annotations:
          summary: "Dead letters of handler {{ $labels.handler }}: {{ $value }}"
          runbook: docs/operating.md#tailracedeadletters

      - alert: TailraceHandlerGap
        expr: max by (job, handler) (tailrace_handler_gaps) > 0
        labels: {severity: critical}
        annotations:
          summary: Kafka lost records that handler {{ $labels.handler }} may not have read
          runbook: docs/operating.md#tailracehandlergap

      - alert: TailraceGroupShared
        expr: max by (job, handler) (tailrace_handler_group_shared) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Handler {{ $labels.handler }} runs on more than one database
          runbook: docs/operating.md#tailracegroupshared

      - alert: TailraceNoConsumer
        expr: |
          max by (job, handler) (tailrace_handler_stopped) == 1
          and (
            max by (job, handler) (tailrace_handler_lag_messages) > 0
            or max by (job, handler) (tailrace_parked_messages) > 0
            or min by (job, handler) (tailrace_handler_lag_unknown) == 1
          ) unless max by (job, handler) (tailrace_handler_paused) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No instance runs handler {{ $labels.handler }}
          runbook: docs/operating.md#tailracenoconsumer

      - alert: TailraceLagUnknown
        expr: min by (job, handler) (tailrace_handler_lag_unknown) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No instance can tell the lag of handler {{ $labels.handler }}
          runbook: docs/operating.md#tailracelagunknown

      - alert: TailraceMessagesParked
        # A busy handler always has a few fresh retries: under a tenth of what it applies in 30 s.
        expr: |
          max by (job, handler) (tailrace_parked_messages) > 0
          unless (
            max by (job, handler) (tailrace_oldest_parked_age_seconds) < 30
            and max by (job, handler) (tailrace_parked_messages)
              < 3 * sum by (job, handler) (rate(tailrace_handler_messages_total{outcome="applied"}[5m]))
          )
          unless max by (job, handler) (tailrace_handler_paused) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Handler {{ $labels.handler }} has been retrying messages for 15 minutes
          runbook: docs/operating.md#tailracemessagesparked

      - alert: TailraceKeyHeld
        # After a pause, the handler gets time to catch up.
        expr: |
          max by (job, handler) (tailrace_oldest_held_age_seconds) > 1800
          unless max by (job, handler) (max_over_time(tailrace_handler_paused[15m])) == 1
        labels: {severity: warning}
        annotations:
          summary: A key of handler {{ $labels.handler }} has been held for over 30 minutes
          runbook: docs/operating.md#tailracekeyheld

      - alert: TailraceHandlerLag
        # Far behind, or behind at all and doing nothing. With no instance of the handler there is no counter.
        expr: |
          (
            max by (job, handler) (tailrace_handler_lag_messages) > 10000
            unless (max by (job, handler) (tailrace_oldest_unread_age_seconds) > 0) < 60
            or (
              max by (job, handler) (tailrace_handler_lag_messages) > 0
              unless sum by (job, handler) (rate(tailrace_handler_messages_total[5m])) > 0
            )
          ) unless max by (job, handler) (tailrace_handler_paused) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Messages that handler {{ $labels.handler }} has yet to read: {{ $value }}"
          runbook: docs/operating.md#tailracehandlerlag

      - alert: TailraceHandlerPaused
        # A pause silences the three alerts above, so this one finds a pause that was forgotten.
        expr: max by (job, handler) (tailrace_handler_paused) == 1
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: Handler {{ $labels.handler }} has been paused for 4 hours
          runbook: docs/operating.md#tailracehandlerpaused

      - alert: TailraceHandlerThrottled
        expr: max by (job, handler) (avg_over_time(tailrace_handler_paused_by_error[15m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The errors of handler {{ $labels.handler }} keep it paused most of the time
          runbook: docs/operating.md#tailracehandlerthrottled

      - alert: TailraceBreakerOpen
        expr: |
          max by (job, handler) (tailrace_handler_breaker_open) == 1
          unless max by (job, handler) (tailrace_handler_paused) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The outside calls of handler {{ $labels.handler }} have been failing for 5 minutes
          runbook: docs/operating.md#tailracebreakeropen

      - alert: TailraceRateLimitReached
        expr: |
          sum by (job, handler) (rate(tailrace_handler_rate_limit_starts_total[10m]))
          > 0.9 * max by (job, handler) (tailrace_handler_rate_limit_per_second)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Handler {{ $labels.handler }} has run at its rate limit for 30 minutes
          runbook: docs/operating.md#tailraceratelimitreached

      - alert: TailraceInFlightCapReached
        # The rate is the average number of workers that wait.
        expr: max by (job, handler) (rate(tailrace_handler_wait_seconds_total{limit="in_flight"}[10m])) > 0.9
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Handler {{ $labels.handler }} has run at its cap on calls in flight for 30 minutes
          runbook: docs/operating.md#tailraceinflightcapreached

      - alert: TailraceSourceTrouble
        expr: max by (job) (tailrace_source_trouble) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The forwarder of {{ $labels.job }} cannot use its source
          runbook: docs/operating.md#tailracesourcetrouble

      - alert: TailraceAdoptionStopped
        expr: max by (job, table) (tailrace_adoption_stopped) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: New rows of {{ $labels.table }} are not being sent
          runbook: docs/operating.md#tailraceadoptionstopped

      - alert: TailraceSlotRetainsWAL
        expr: max by (job, slot) (tailrace_slot_retained_bytes) > 2^30
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Replication slot {{ $labels.slot }} retains over 1 GiB of WAL
          runbook: docs/operating.md#tailraceslotretainswal

      - alert: TailraceCleanupFails
        expr: sum by (job) (increase(tailrace_cleanup_failures_total[30m])) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Cleanup of {{ $labels.job }} keeps failing, so its tables grow
          runbook: docs/operating.md#tailracecleanupfails
