-- The outbox: unsent events, their history, the forwarder's lease, and the
-- functions that any language publishes with.

-- A cache would hand out numbers against the order of the calls.
CREATE SEQUENCE {schema}.outbox_seq CACHE 1;

CREATE TABLE {schema}.outbox_events (
  -- A writer takes its transaction id before its number. The forwarder relies
  -- on that to tell when a gap in the numbers can no longer fill.
  seq            bigint PRIMARY KEY
                 DEFAULT CASE WHEN pg_current_xact_id() IS NOT NULL THEN nextval('{schema}.outbox_seq') END,
  created_at     timestamptz NOT NULL DEFAULT clock_timestamp(),
  id             text COLLATE "C" NOT NULL,
  topic          text COLLATE "C" NOT NULL,
  aggregate_type text COLLATE "C",
  aggregate_id   text COLLATE "C",
  event_type     text COLLATE "C",
  source         text NOT NULL,
  content_type   text,
  correlation_id text COLLATE "C",
  causation_id   text COLLATE "C",
  traceparent    text,
  -- Name to text. A header that is not text is stored as [name, value] in base64.
  headers        jsonb,
  payload        bytea,
  -- How often the broker has refused it. It outlasts a replay.
  attempts       integer
) WITH (
  -- Every row dies young, so vacuum by count and without pauses. Truncation
  -- would take a lock that writers wait for.
  autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 50000,
  autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false
);

-- The name of this outbox, for a service that has none of its own. The random part
-- keeps two databases of one name from sharing consumer groups. It is written out
-- as a constant, so it survives a dump and costs a writer nothing.
DO $do$
DECLARE
  name text := regexp_replace(current_database(), '[^A-Za-z0-9_-]', '_', 'g') || '-' || left(gen_random_uuid()::text, 8);
BEGIN
  EXECUTE format('ALTER TABLE {schema}.outbox_events ALTER source SET DEFAULT %L', name);
  EXECUTE format('CREATE FUNCTION {schema}.default_service() RETURNS text LANGUAGE sql IMMUTABLE RETURN %L', name);
END $do$;

-- The events whose refusal by the broker stands. Later events of their keys wait.
-- Every writer would pay for an index on outbox_events, even a partial one, and
-- every move for a foreign key.
CREATE TABLE {schema}.outbox_failures (
  seq          bigint PRIMARY KEY,
  failed_at    timestamptz NOT NULL DEFAULT now(),
  topic        text COLLATE "C" NOT NULL,
  aggregate_id text COLLATE "C",
  error        text NOT NULL
);

CREATE INDEX outbox_failures_key ON {schema}.outbox_failures (topic, aggregate_id);

-- Events that have left the outbox, a partition for each UTC day. Every index
-- here is paid for by the forwarder, once an event.
CREATE TABLE {schema}.outbox_history (
  seq              bigint NOT NULL,
  created_at       timestamptz NOT NULL,
  finished_at      timestamptz NOT NULL,
  broker_offset    bigint,
  broker_partition integer,
  discarded        boolean NOT NULL,
  id               text COLLATE "C" NOT NULL,
  topic            text COLLATE "C" NOT NULL,
  aggregate_type   text COLLATE "C",
  aggregate_id     text COLLATE "C",
  event_type       text COLLATE "C",
  source           text NOT NULL,
  content_type     text,
  correlation_id   text COLLATE "C",
  causation_id     text COLLATE "C",
  traceparent      text,
  headers          jsonb,
  payload          bytea,
  -- The payload was removed, so its null is no tombstone.
  erased           boolean NOT NULL DEFAULT false,
  error            text
) PARTITION BY RANGE (finished_at);

-- A large payload arrives as the outbox stored it. A second try at compressing one
-- that would not compress is most of the cost of its move.
ALTER TABLE {schema}.outbox_history ALTER payload SET STORAGE EXTERNAL;

CREATE INDEX outbox_history_id ON {schema}.outbox_history (id);
CREATE INDEX outbox_history_aggregate ON {schema}.outbox_history (aggregate_id) WHERE aggregate_id IS NOT NULL;
CREATE INDEX outbox_history_causation ON {schema}.outbox_history (causation_id) WHERE causation_id IS NOT NULL;

-- Makes the missing partitions from today to a week ahead, and counts them.
-- ATTACH, unlike PARTITION OF, takes no lock that blocks reads or inserts.
CREATE FUNCTION {schema}.extend_history() RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '1s' SET timezone = 'UTC' SET datestyle = 'ISO'
AS $$
DECLARE
  day  date;
  name text;
  made integer := 0;
BEGIN
  FOR ahead IN 0..7 LOOP
    day := current_date + ahead;
    name := '{schema}.outbox_history_' || to_char(day, 'YYYYMMDD');
    CONTINUE WHEN to_regclass(name) IS NOT NULL;
    LOCK TABLE ONLY {schema}.outbox_history IN SHARE UPDATE EXCLUSIVE MODE;
    CONTINUE WHEN to_regclass(name) IS NOT NULL;
    EXECUTE format('CREATE TABLE %s (LIKE {schema}.outbox_history INCLUDING DEFAULTS INCLUDING STORAGE)', name);
    -- Without it, anyone's publication FOR ALL TABLES would make an erase fail.
    EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', name);
    EXECUTE format('ALTER TABLE {schema}.outbox_history ATTACH PARTITION %s FOR VALUES FROM (%L) TO (%L)',
      name, day::timestamptz, (day + 1)::timestamptz);
    made := made + 1;
  END LOOP;
  RETURN made;
END $$;

SELECT {schema}.extend_history();

-- One row: who may forward. The fence grows with each change of hands, and is
-- unique so that a writer's FOR KEY SHARE blocks a takeover but not a renewal.
CREATE TABLE {schema}.lease (
  only_row    boolean PRIMARY KEY DEFAULT true CHECK (only_row),
  fence       bigint NOT NULL DEFAULT 0 UNIQUE,
  holder      text,
  acquired_at timestamptz,
  expires_at  timestamptz,
  -- What the holder says of itself: its source and its troubles.
  report      jsonb NOT NULL DEFAULT '{}',
  -- Grows in each transaction that releases held events, so that the forwarder
  -- learns in the same snapshot that it must read from the start.
  rewinds     bigint NOT NULL DEFAULT 0
);

INSERT INTO {schema}.lease DEFAULT VALUES;

-- Opens each of the forwarder's reads, in one round trip and with a cached plan.
-- The settings last to the end of the transaction: they free the locks of a
-- frozen reader, and keep plans on the index whatever the statistics say.
CREATE FUNCTION {schema}.outbox_view(OUT snapshot text, OUT last_seq bigint, OUT epoch text, OUT failed integer)
LANGUAGE plpgsql
AS $$
BEGIN
  SELECT last_value - (NOT is_called)::integer INTO last_seq FROM {schema}.outbox_seq;
  SELECT extract(epoch FROM pg_postmaster_start_time()) || '/' || rewinds INTO epoch FROM {schema}.lease;
  PERFORM set_config('idle_in_transaction_session_timeout', '5s', true), set_config('jit', 'off', true),
    set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true);
  failed := (SELECT count(*) FROM (SELECT FROM {schema}.outbox_failures ORDER BY seq LIMIT 100) f);
  snapshot := pg_current_snapshot();
END $$;

CREATE VIEW {schema}.events AS
SELECT id, e.topic, aggregate_type, e.aggregate_id, event_type, payload,
       CASE WHEN f.seq IS NULL THEN 'INIT' ELSE 'FAILED' END AS status,
       created_at, NULL::timestamptz AS published_at
FROM {schema}.outbox_events e LEFT JOIN {schema}.outbox_failures f ON f.seq = e.seq
UNION ALL
SELECT id, topic, aggregate_type, aggregate_id, event_type, payload,
       CASE WHEN discarded THEN 'DISCARDED' ELSE 'PUBLISHED' END,
       created_at, CASE WHEN NOT discarded THEN finished_at END
FROM {schema}.outbox_history;

-- The checks here are those of the Go publisher; a test holds the two together.
CREATE FUNCTION {schema}.publish_bytes(
  topic text, aggregate_type text, aggregate_id text, event_type text,
  payload bytea, content_type text, headers jsonb DEFAULT NULL
) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
  max_payload integer := coalesce(nullif(current_setting('tailrace.max_payload_bytes', true), ''), '1000000');
  random_id   text := replace(gen_random_uuid()::text, '-', '');
  -- UUID version 7: ids that grow with time keep the indexes on them cheap.
  new_id      text := (lpad(to_hex((extract(epoch FROM clock_timestamp()) * 1000)::bigint), 12, '0')
                       || '7' || substr(random_id, 14))::uuid;
  header      record;
  own         jsonb;
  problem     text;
BEGIN
  problem := CASE
    WHEN topic IS NULL OR topic !~ '^[A-Za-z0-9._-]+$' OR length(topic) > 249 OR topic IN ('.', '..') THEN
      format('topic %L is not legal: use 1 to 249 letters, digits, dots, underscores and hyphens, and not "." or ".."',
        left(topic, 260))
    WHEN octet_length(payload) > least(max_payload, 33554432) THEN
      format('the payload has %s bytes, over the limit of %s: publish a reference to the data, or raise tailrace.max_payload_bytes',
        octet_length(payload), least(max_payload, 33554432))
    WHEN aggregate_id = '' THEN 'aggregate_id is empty: pass NULL for an event with no key and no order'
    WHEN octet_length(aggregate_id) > 1024 THEN 'aggregate_id is over 1024 bytes: use a shorter key'
    WHEN octet_length(aggregate_type) > 255 THEN 'aggregate_type is over 255 bytes: use a shorter name'
    WHEN octet_length(event_type) > 255 THEN 'event_type is over 255 bytes: use a shorter name'
    WHEN octet_length(content_type) > 255 THEN 'content_type is over 255 bytes: use a shorter one'
    WHEN jsonb_typeof(headers) NOT IN ('object', 'null') THEN 'headers is not a JSON object: write {"name": "value"}'
    WHEN octet_length(headers::text) > 32768 THEN 'the headers are over 32768 bytes: move data into the payload'
  END;

  IF problem IS NULL AND jsonb_typeof(headers) = 'object' THEN
    FOR header IN SELECT key, value FROM jsonb_each(jsonb_strip_nulls(headers)) LOOP
      problem := CASE
        WHEN header.key = '' THEN 'a header has no name: name it'
        WHEN lower(header.key) IN ('_watermill_message_uuid', 'content-type', 'ce_id', 'ce_type', 'ce_source',
            'ce_specversion', 'ce_time', 'ce_aggregatetype', 'ce_sequence', 'tailrace_headers') THEN
          format('header %L is reserved: Tailrace sets it, so use another name', header.key)
        WHEN jsonb_typeof(header.value) IN ('object', 'array') THEN
          format('header %L is not a string, number or boolean: pass it as a string', header.key)
        WHEN header.key IN ('correlation_id', 'causation_id', 'traceparent') AND octet_length(header.value #>> '{}') > 255 THEN
          format('header %L is over 255 bytes: use a shorter value', header.key)
      END;
      EXIT WHEN problem IS NOT NULL;
      CONTINUE WHEN header.key IN ('correlation_id', 'causation_id', 'traceparent');
      own := coalesce(own, '{}') || jsonb_build_object(header.key, header.value #>> '{}');
    END LOOP;
  END IF;

  IF problem IS NOT NULL THEN
    RAISE invalid_parameter_value USING MESSAGE = 'tailrace: ' || problem;
  END IF;

  INSERT INTO {schema}.outbox_events (id, topic, aggregate_type, aggregate_id, event_type, content_type,
    correlation_id, causation_id, traceparent, headers, payload)
  VALUES (new_id, topic, nullif(aggregate_type, ''), aggregate_id, nullif(event_type, ''), nullif(content_type, ''),
    nullif(headers ->> 'correlation_id', ''), nullif(headers ->> 'causation_id', ''),
    nullif(headers ->> 'traceparent', ''), own, payload);
  RETURN new_id;
END $$;

CREATE FUNCTION {schema}.publish(
  topic text, aggregate_type text, aggregate_id text, event_type text, payload jsonb, headers jsonb DEFAULT NULL
) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
  RETURN {schema}.publish_bytes(topic, aggregate_type, aggregate_id, event_type,
    convert_to(payload::text, 'UTF8'), CASE WHEN payload IS NOT NULL THEN 'application/json' END, headers);
END $$;

REVOKE ALL ON FUNCTION {schema}.extend_history, {schema}.outbox_view, {schema}.publish_bytes, {schema}.publish FROM PUBLIC;
