# promtool test rules deploy/prometheus/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: the last instance goes, not just one
    interval: 1m
    input_series:
      - {series: 'tailrace_database_up{job="shop", instance="a"}', values: 1x2 stale}
      - {series: 'tailrace_database_up{job="shop", instance="b"}', values: 1x9 stale}
    alert_rule_test:
      - {alertname: TailraceDown, eval_time: 9m}
      - alertname: TailraceDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {job: shop, severity: critical}
            exp_annotations:
              summary: "No instance of shop reports any more"
              runbook: docs/operating.md#tailracedown

  - name: every instance loses the database, not just one
    interval: 1m
    input_series:
      - {series: 'tailrace_database_up{job="shop", instance="a"}', values: 0x15}
      - {series: 'tailrace_database_up{job="shop", instance="b"}', values: 1x5 0x9}
    alert_rule_test:
      - {alertname: TailraceDatabaseUnreachable, eval_time: 5m}
      - alertname: TailraceDatabaseUnreachable
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: shop, severity: critical}
            exp_annotations:
              summary: "No instance of shop can read the outbox"
              runbook: docs/operating.md#tailracedatabaseunreachable

  - name: no forwarder for longer than a handover
    interval: 1m
    input_series:
      - {series: 'tailrace_forwarder_active{job="shop", instance="a"}', values: 1 0 1 1 0x9}
    alert_rule_test:
      - {alertname: TailraceNoForwarder, eval_time: 1m}
      - alertname: TailraceNoForwarder
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: shop, severity: critical}
            exp_annotations:
              summary: "No forwarder is sending the events of shop"
              runbook: docs/operating.md#tailracenoforwarder

  - name: a topic stays paused
    interval: 1m
    input_series:
      - {series: 'tailrace_topic_paused{job="shop", instance="a", topic="orders"}', values: 0 1 0 1x9}
      - {series: 'tailrace_topic_paused{job="shop", instance="a", topic="mail"}', values: 0x12}
    alert_rule_test:
      - {alertname: TailraceTopicPaused, eval_time: 1m}
      - alertname: TailraceTopicPaused
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: shop, topic: orders, severity: critical}
            exp_annotations:
              summary: "The broker takes no events for orders"
              runbook: docs/operating.md#tailracetopicpaused

  - name: the oldest event passes five minutes
    interval: 1m
    input_series:
      - {series: 'tailrace_oldest_unsent_age_seconds{job="shop", instance="a", topic="orders"}', values: 0+60x12}
    alert_rule_test:
      - {alertname: TailraceBacklogOld, eval_time: 7m}
      - alertname: TailraceBacklogOld
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: shop, topic: orders, severity: warning}
            exp_annotations:
              summary: "An event for orders has been unsent for over 5 minutes"
              runbook: docs/operating.md#tailracebacklogold

  - name: a scheduled event stays past its time
    interval: 1m
    input_series:
      - {series: 'tailrace_scheduled_overdue_seconds{job="shop", instance="a"}', values: 0+60x6}
    alert_rule_test:
      - {alertname: TailraceScheduledLate, eval_time: 3m}
      - alertname: TailraceScheduledLate
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: shop, severity: warning}
            exp_annotations:
              summary: "A scheduled event is over a minute overdue"
              runbook: docs/operating.md#tailracescheduledlate

  - name: two instances see the same failed events
    interval: 1m
    input_series:
      - {series: 'tailrace_failed_events{job="shop", instance="a", topic="orders"}', values: 0 0 3}
      - {series: 'tailrace_failed_events{job="shop", instance="b", topic="orders"}', values: 0 0 3}
    alert_rule_test:
      - {alertname: TailraceFailedEvents, eval_time: 1m}
      - alertname: TailraceFailedEvents
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: shop, topic: orders, severity: critical}
            exp_annotations:
              summary: "Events that the broker refused for orders: 3"
              runbook: docs/operating.md#tailracefailedevents

  - name: one handler has dead letters
    interval: 1m
    input_series:
      - {series: 'tailrace_dead_letters{job="shop", instance="a", handler="stock"}', values: 0 1000}
      - {series: 'tailrace_dead_letters{job="shop", instance="a", handler="mail"}', values: 0 0}
    alert_rule_test:
      - {alertname: TailraceDeadLetters, eval_time: 0m}
      - alertname: TailraceDeadLetters
        eval_time: 1m
        exp_alerts:
          - exp_labels: {job: shop, handler: stock, severity: critical}
            exp_annotations:
              summary: "Dead letters of handler stock: 1000"
              runbook: docs/operating.md#tailracedeadletters

  - name: a gap, until it is accepted
    interval: 1m
    input_series:
      - {series: 'tailrace_handler_gaps{job="shop", instance="a", handler="stock"}', values: 0 2 0}
    alert_rule_test:
      - {alertname: TailraceHandlerGap, eval_time: 0m}
      - alertname: TailraceHandlerGap
        eval_time: 1m
        exp_alerts:
          - exp_labels: {job: shop, handler: stock, severity: critical}
            exp_annotations:
              summary: Kafka lost records that handler stock may not have read
              runbook: docs/operating.md#tailracehandlergap
      - {alertname: TailraceHandlerGap, eval_time: 2m}

  - name: a copy of the database shares a group for longer than a failover takes
    interval: 1m
    input_series:
      - {series: 'tailrace_handler_group_shared{job="shop", instance="a", handler="stock"}', values: 1x5}
    alert_rule_test:
      - {alertname: TailraceGroupShared, eval_time: 1m}
      - alertname: TailraceGroupShared
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: shop, handler: stock, severity: critical}
            exp_annotations:
              summary: Handler stock runs on more than one database
              runbook: docs/operating.md#tailracegroupshared

  - name: retries go on and on
    interval: 1m
    input_series:
      - {series: 'tailrace_parked_messages{job="shop", instance="a", handler="stock"}', values: 2x20}
    alert_rule_test:
      - {alertname: TailraceMessagesParked, eval_time: 14m}
      - alertname: TailraceMessagesParked
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: shop, handler: stock, severity: warning}
            exp_annotations:
              summary: "Handler stock has been retrying messages for 15 minutes"
              runbook: docs/operating.md#tailracemessagesparked

  - name: a key stays held
    interval: 1m
    input_series:
      - {series: 'tailrace_oldest_held_age_seconds{job="shop", instance="a", handler="stock"}', values: 0+60x35}
    alert_rule_test:
      - {alertname: TailraceKeyHeld, eval_time: 30m}
      - alertname: TailraceKeyHeld
        eval_time: 31m
        exp_alerts:
          - exp_labels: {job: shop, handler: stock, severity: warning}
            exp_annotations:
              summary: "A key of handler stock has been held for over 30 minutes"
              runbook: docs/operating.md#tailracekeyheld

  - name: one handler is far behind, one is stuck and one is merely busy
    interval: 1m
    input_series:
      - {series: 'tailrace_handler_lag_messages{job="shop", instance="a", handler="slow"}', values: 20000x15}
      - {series: 'tailrace_handler_messages_total{job="shop", instance="a", handler="slow"}', values: 0+600x15}
      - {series: 'tailrace_handler_lag_messages{job="shop", instance="a", handler="stuck"}', values: 4x15}
      - {series: 'tailrace_handler_messages_total{job="shop", instance="a", handler="stuck"}', values: 7x15}
      - {series: 'tailrace_handler_lag_messages{job="shop", instance="a", handler="gone"}', values: 9x15}
      - {series: 'tailrace_handler_lag_messages{job="shop", instance="a", handler="busy"}', values: 500x15}
      - {series: 'tailrace_handler_messages_total{job="shop", instance="a", handler="busy"}', values: 0+600x15}
    alert_rule_test:
      - {alertname: TailraceHandlerLag, eval_time: 9m}
      - alertname: TailraceHandlerLag
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: shop, handler: slow, severity: warning}
            exp_annotations:
              summary: "Messages that handler slow has yet to read: 20000"
              runbook: docs/operating.md#tailracehandlerlag
          - exp_labels: {job: shop, handler: gone, severity: warning}
            exp_annotations:
              summary: "Messages that handler gone has yet to read: 9"
              runbook: docs/operating.md#tailracehandlerlag
          - exp_labels: {job: shop, handler: stuck, severity: warning}
            exp_annotations:
              summary: "Messages that handler stuck has yet to read: 4"
              runbook: docs/operating.md#tailracehandlerlag

  - name: a pause silences what it causes, until it has lasted 4 hours
    interval: 1m
    input_series:
      - {series: 'tailrace_handler_paused{job="shop", instance="a", handler="pay"}', values: 1x245 0x30}
      - {series: 'tailrace_handler_lag_messages{job="shop", instance="a", handler="pay"}', values: 20000x245 0x30}
      - {series: 'tailrace_parked_messages{job="shop", instance="a", handler="pay"}', values: 3x245 0x30}
      - {series: 'tailrace_oldest_held_age_seconds{job="shop", instance="a", handler="pay"}', values: 0+60x275}
      - {series: 'tailrace_handler_breaker_open{job="shop", instance="a", handler="pay"}', values: 1x245 0x30}
    alert_rule_test:
      - {alertname: TailraceHandlerPaused, eval_time: 239m}
      - {alertname: TailraceHandlerLag, eval_time: 239m}
      - {alertname: TailraceMessagesParked, eval_time: 239m}
      - {alertname: TailraceBreakerOpen, eval_time: 239m}
      - alertname: TailraceHandlerPaused
        eval_time: 240m
        exp_alerts:
          - exp_labels: {job: shop, handler: pay, severity: warning}
            exp_annotations:
              summary: "Handler pay has been paused for 4 hours"
              runbook: docs/operating.md#tailracehandlerpaused
      - {alertname: TailraceKeyHeld, eval_time: 255m}
      - alertname: TailraceKeyHeld
        eval_time: 265m
        exp_alerts:
          - exp_labels: {job: shop, handler: pay, severity: warning}
            exp_annotations:
              summary: "A key of handler pay has been held for over 30 minutes"
              runbook: docs/operating.md#tailracekeyheld

  - name: errors pause one handler most of the time, and another once
    interval: 1m
    input_series:
      - {series: 'tailrace_handler_paused_by_error{job="shop", instance="a", handler="pay"}', values: 0x15 1x10 0 1x30}
      - {series: 'tailrace_handler_paused_by_error{job="shop", instance="a", handler="mail"}', values: 0x25 1x3 0x30}
    alert_rule_test:
      - {alertname: TailraceHandlerThrottled, eval_time: 35m}
      - alertname: TailraceHandlerThrottled
        eval_time: 45m
        exp_alerts:
          - exp_labels: {job: shop, handler: pay, severity: warning}
            exp_annotations:
              summary: "The errors of handler pay keep it paused most of the time"
              runbook: docs/operating.md#tailracehandlerthrottled

  - name: one breaker stays open, and another closes soon
    interval: 1m
    input_series:
      - {series: 'tailrace_handler_breaker_open{job="shop", instance="a", handler="pay"}', values: 1x10}
      - {series: 'tailrace_handler_breaker_open{job="shop", instance="a", handler="mail"}', values: 1x2 0x8}
    alert_rule_test:
      - {alertname: TailraceBreakerOpen, eval_time: 4m}
      - alertname: TailraceBreakerOpen
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: shop, handler: pay, severity: warning}
            exp_annotations:
              summary: "The outside calls of handler pay have been failing for 5 minutes"
              runbook: docs/operating.md#tailracebreakeropen

  - name: two instances use up a rate limit together
    interval: 1m
    input_series:
      - {series: 'tailrace_handler_rate_limit_per_second{job="shop", instance="a", handler="pay"}', values: 20x50}
      - {series: 'tailrace_handler_rate_limit_per_second{job="shop", instance="b", handler="pay"}', values: 20x50}
      - {series: 'tailrace_handler_rate_limit_starts_total{job="shop", instance="a", handler="pay"}', values: 0+575x50}
      - {series: 'tailrace_handler_rate_limit_starts_total{job="shop", instance="b", handler="pay"}', values: 0+575x50}
      - {series: 'tailrace_handler_rate_limit_per_second{job="shop", instance="a", handler="mail"}', values: 20x50}
      - {series: 'tailrace_handler_rate_limit_starts_total{job="shop", instance="a", handler="mail"}', values: 0+900x50}
    alert_rule_test:
      - {alertname: TailraceRateLimitReached, eval_time: 29m}
      - alertname: TailraceRateLimitReached
        eval_time: 45m
        exp_alerts:
          - exp_labels: {job: shop, handler: pay, severity: warning}
            exp_annotations:
              summary: "Handler pay has run at its rate limit for 30 minutes"
              runbook: docs/operating.md#tailraceratelimitreached

  - name: workers always wait for one handler's cap, and seldom for another's
    interval: 1m
    input_series:
      - {series: 'tailrace_handler_wait_seconds_total{job="shop", instance="a", handler="pay", limit="in_flight"}', values: 0+180x50}
      - {series: 'tailrace_handler_wait_seconds_total{job="shop", instance="a", handler="mail", limit="in_flight"}', values: 0+6x50}
      - {series: 'tailrace_handler_wait_seconds_total{job="shop", instance="a", handler="mail", limit="rate"}', values: 0+180x50}
    alert_rule_test:
      - {alertname: TailraceInFlightCapReached, eval_time: 29m}
      - alertname: TailraceInFlightCapReached
        eval_time: 45m
        exp_alerts:
          - exp_labels: {job: shop, handler: pay, severity: warning}
            exp_annotations:
              summary: "Handler pay has run at its cap on calls in flight for 30 minutes"
              runbook: docs/operating.md#tailraceinflightcapreached

  - name: the source stays broken
    interval: 1m
    input_series:
      - {series: 'tailrace_source_trouble{job="shop", instance="a"}', values: 1x12}
    alert_rule_test:
      - {alertname: TailraceSourceTrouble, eval_time: 9m}
      - alertname: TailraceSourceTrouble
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: shop, severity: warning}
            exp_annotations:
              summary: "The forwarder of shop cannot use its source"
              runbook: docs/operating.md#tailracesourcetrouble

  - name: one slot keeps too much WAL
    interval: 1m
    input_series:
      - {series: 'tailrace_slot_retained_bytes{job="shop", instance="a", slot="debezium"}', values: 2000000000x12}
      - {series: 'tailrace_slot_retained_bytes{job="shop", instance="a", slot="small"}', values: 1000000x12}
    alert_rule_test:
      - {alertname: TailraceSlotRetainsWAL, eval_time: 9m}
      - alertname: TailraceSlotRetainsWAL
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: shop, slot: debezium, severity: warning}
            exp_annotations:
              summary: "Replication slot debezium retains over 1 GiB of WAL"
              runbook: docs/operating.md#tailraceslotretainswal

  - name: one of two adopted tables has lost a trigger
    interval: 1m
    input_series:
      - {series: 'tailrace_adoption_stopped{job="shop", instance="a", table="public.outbox"}', values: 1x5}
      - {series: 'tailrace_adoption_stopped{job="shop", instance="a", table="public.mail"}', values: 0x5}
    alert_rule_test:
      - {alertname: TailraceAdoptionStopped, eval_time: 1m}
      - alertname: TailraceAdoptionStopped
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: shop, table: public.outbox, severity: critical}
            exp_annotations:
              summary: New rows of public.outbox are not being sent
              runbook: docs/operating.md#tailraceadoptionstopped

  - name: housekeeping fails again and again in one job, and once in another
    interval: 1m
    input_series:
      - {series: 'tailrace_cleanup_failures_total{job="shop", instance="a"}', values: 0+1x70}
      - {series: 'tailrace_cleanup_failures_total{job="mail", instance="a"}', values: 0 1x70}
    alert_rule_test:
      - {alertname: TailraceCleanupFails, eval_time: 50m}
      - alertname: TailraceCleanupFails
        eval_time: 65m
        exp_alerts:
          - exp_labels: {job: shop, severity: warning}
            exp_annotations:
              summary: "Cleanup of shop keeps failing, so its tables grow"
              runbook: docs/operating.md#tailracecleanupfails

  - name: one job has lost its broker, and in another only one instance has
    interval: 1m
    input_series:
      - {series: 'tailrace_broker_up{job="shop", instance="a"}', values: 0x12}
      - {series: 'tailrace_handler_lag_unknown{job="shop", instance="a", handler="stock"}', values: 1x12}
      - {series: 'tailrace_broker_up{job="mail", instance="a"}', values: 0x12}
      - {series: 'tailrace_broker_up{job="mail", instance="b"}', values: 1x12}
      - {series: 'tailrace_handler_lag_unknown{job="mail", instance="a", handler="send"}', values: 1x12}
      - {series: 'tailrace_handler_lag_unknown{job="mail", instance="b", handler="send"}', values: 0x12}
    alert_rule_test:
      - {alertname: TailraceBrokerUnreachable, eval_time: 1m}
      - alertname: TailraceBrokerUnreachable
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: shop, severity: critical}
            exp_annotations:
              summary: "No instance of shop gets an answer from the broker"
              runbook: docs/operating.md#tailracebrokerunreachable
      - {alertname: TailraceLagUnknown, eval_time: 9m}
      - alertname: TailraceLagUnknown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: shop, handler: stock, severity: warning}
            exp_annotations:
              summary: "No instance can tell the lag of handler stock"
              runbook: docs/operating.md#tailracelagunknown

  - name: two handlers have no instance, and one of them has nothing to do
    interval: 1m
    input_series:
      - {series: 'tailrace_handler_stopped{job="shop", instance="a", handler="stock"}', values: 1x6}
      - {series: 'tailrace_handler_lag_messages{job="shop", instance="a", handler="stock"}', values: 300x6}
      - {series: 'tailrace_handler_stopped{job="shop", instance="a", handler="idle"}', values: 1x6}
      - {series: 'tailrace_handler_lag_messages{job="shop", instance="a", handler="idle"}', values: 0x6}
    alert_rule_test:
      - {alertname: TailraceNoConsumer, eval_time: 4m}
      - alertname: TailraceNoConsumer
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: shop, handler: stock, severity: critical}
            exp_annotations:
              summary: "No instance runs handler stock"
              runbook: docs/operating.md#tailracenoconsumer
