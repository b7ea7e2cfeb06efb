-- Made by: go test ./internal/suites/upgrade -record
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA tailrace;
CREATE FUNCTION tailrace.admit_connector(connector_slot text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
  IF NOT EXISTS (SELECT FROM "tailrace".debezium_slot WHERE slot = connector_slot AND whole) THEN
    RAISE object_not_in_prerequisite_state USING MESSAGE = format(
      'tailrace: Debezium is not enabled on slot %s: run "tailrace debezium enable", then start the connector', connector_slot);
  END IF;
END $$;
CREATE FUNCTION tailrace.claim(handler text, message_id text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
BEGIN
  IF handler IS NULL OR handler !~ '^[A-Za-z0-9._-]+$' OR length(handler) > 100 THEN
    RAISE invalid_parameter_value USING MESSAGE = format(
      'tailrace: handler %L is not legal: use 1 to 100 letters, digits, dots, underscores and hyphens', left(handler, 110));
  END IF;
  IF message_id IS NULL OR message_id = '' THEN
    RAISE invalid_parameter_value USING MESSAGE =
      'tailrace: message_id is null or empty: pass the ce_id header, or another id that every copy of the message has';
  END IF;
  -- A long id becomes the same digest as in Go. With a service on record, a Go
  -- service has to declare that it takes this handler over.
  INSERT INTO "tailrace".inbox (handler_id, resolved_at, message_id, state)
  VALUES ("tailrace".name_handler(handler, '{tailrace.claim}'), now(),
    CASE WHEN octet_length(claim.message_id) <= 255 THEN claim.message_id
      ELSE 'sha256:' || encode(sha256(convert_to(claim.message_id, 'UTF8')), 'hex') END, 'applied')
  ON CONFLICT DO NOTHING;
  RETURN FOUND;
END $_$;
CREATE FUNCTION tailrace.create_publications() RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET client_min_messages TO 'error'
    AS $$
DECLARE
  prefix  text := (SELECT nspname FROM pg_namespace WHERE oid = '"tailrace"'::regnamespace);
  source  text;
  pub     name;
  columns text;
BEGIN
  FOREACH source IN ARRAY ARRAY['cdc', 'debezium'] LOOP
    pub := source || '_' || prefix;
    CONTINUE WHEN EXISTS (SELECT FROM pg_publication p JOIN pg_publication_rel r ON r.prpubid = p.oid
      WHERE p.pubname = pub AND p.pubinsert AND r.prrelid = '"tailrace".outbox_events'::regclass);
    -- cdc needs only to hear of a commit. Column lists came with PostgreSQL 15.
    columns := CASE WHEN source = 'cdc' AND current_setting('server_version_num')::integer >= 150000 THEN '(seq)' END;
    IF EXISTS (SELECT FROM pg_publication WHERE pubname = pub) THEN
      -- Schemas whose long names begin alike share it, and must keep their revisions.
      IF (SELECT NOT pubinsert OR pubupdate OR pubdelete OR pubtruncate FROM pg_publication WHERE pubname = pub) THEN
        EXECUTE format('ALTER PUBLICATION %I SET (publish = ''insert'')', pub);
      END IF;
      IF NOT EXISTS (SELECT FROM pg_publication_tables WHERE pubname = pub AND schemaname = prefix AND tablename = 'outbox_events') THEN
        EXECUTE format('ALTER PUBLICATION %I ADD TABLE "tailrace".outbox_events %s', pub, columns);
      END IF;
    ELSE
      EXECUTE format('CREATE PUBLICATION %I FOR TABLE "tailrace".outbox_events %s WITH (publish = ''insert'')', pub, columns);
    END IF;
  END LOOP;
END $$;
CREATE FUNCTION tailrace.default_service() RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN 'postgres-c577ccd1'::text;
CREATE FUNCTION tailrace.drop_history(expired date) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    SET "TimeZone" TO 'UTC'
    AS $$
DECLARE
  history regclass := '"tailrace".outbox_history';
  part    regclass := to_regclass('"tailrace".outbox_history_' || to_char(expired, 'YYYYMMDD'));
BEGIN
  IF (expired < current_date) IS NOT TRUE THEN
    RAISE invalid_parameter_value USING MESSAGE = format('tailrace: %L is not a past day', expired);
  END IF;
  IF NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = part AND inhparent = history) THEN
    RETURN;
  END IF;
  -- This lock stops no read or write, and the wait for it sends autovacuum away.
  EXECUTE format('LOCK TABLE %s IN SHARE UPDATE EXCLUSIVE MODE', part);
  -- The forwarder queues behind a request for the next lock. So do not ask while
  -- anyone reads history, and wait only about as long as a move takes.
  IF EXISTS (
    SELECT FROM pg_locks
    WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND pid IS DISTINCT FROM pg_backend_pid()
      AND (relation = part OR (relation = history AND mode <> 'RowExclusiveLock'))
  ) THEN
    RAISE lock_not_available USING MESSAGE = 'tailrace: history is in use';
  END IF;
  SET LOCAL lock_timeout = '100ms';
  EXECUTE format('LOCK TABLE ONLY %s, %s IN ACCESS EXCLUSIVE MODE', history, part);
  -- No erase is under way now, so this sees every one that touched the day.
  IF (SELECT archiving FROM "tailrace".housekeeping)
    AND NOT EXISTS (SELECT FROM "tailrace".history_days WHERE day = expired AND archived_revision = revision)
  THEN
    RAISE object_not_in_prerequisite_state USING MESSAGE = format('tailrace: %s has no current archive', expired);
  END IF;
  EXECUTE format('DROP TABLE %s', part);
  DELETE FROM "tailrace".history_days WHERE day = expired AND archive_begun_at IS NULL;
END $$;
CREATE FUNCTION tailrace.extend_history() RETURNS integer
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '1s'
    SET "TimeZone" TO 'UTC'
    SET "DateStyle" TO 'ISO'
    AS $$
DECLARE
  day  date;
  name text;
  made integer := 0;
BEGIN
  FOR ahead IN 0..7 LOOP
    day := current_date + ahead;
    name := '"tailrace".outbox_history_' || to_char(day, 'YYYYMMDD');
    CONTINUE WHEN to_regclass(name) IS NOT NULL;
    LOCK TABLE ONLY "tailrace".outbox_history IN SHARE UPDATE EXCLUSIVE MODE;
    CONTINUE WHEN to_regclass(name) IS NOT NULL;
    EXECUTE format('CREATE TABLE %s (LIKE "tailrace".outbox_history INCLUDING ALL EXCLUDING INDEXES)', name);
    -- Without it, anyone's publication FOR ALL TABLES would make an erase fail.
    EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', name);
    EXECUTE format('ALTER TABLE "tailrace".outbox_history ATTACH PARTITION %s FOR VALUES FROM (%L) TO (%L)',
      name, day::timestamptz, (day + 1)::timestamptz);
    made := made + 1;
  END LOOP;
  RETURN made;
END $$;
CREATE FUNCTION tailrace.handler_id(handler text) RETURNS integer
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
  IF NOT EXISTS (SELECT FROM "tailrace".handler_names n WHERE n.name = handler) THEN
    PERFORM "tailrace".lock_handlers();
    PERFORM pg_advisory_xact_lock(hashtextextended('tailrace handler "tailrace" ' || handler, 0));
  END IF;
  RETURN "tailrace".name_handler(handler, '{}');
END $$;
CREATE FUNCTION tailrace.inbox_claim(handler integer, ids text[], lanes bigint[], patience_ms integer) RETURNS text
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
  fresh text[];
BEGIN
  -- A frozen process must not keep the message from its successor for ever.
  PERFORM set_config('idle_in_transaction_session_timeout', patience_ms::text, true);
  WITH claimed AS (
    INSERT INTO "tailrace".inbox (handler_id, resolved_at, message_id, state)
    SELECT handler, now(), id, 'applied' FROM unnest(ids) AS id
    ON CONFLICT DO NOTHING
    RETURNING message_id)
  SELECT array_agg(message_id) INTO fresh FROM claimed;
  RETURN (
    SELECT string_agg(CASE
      WHEN cardinality(fresh) IS DISTINCT FROM cardinality(ids) AND m.id NOT IN (SELECT unnest(fresh)) THEN 'd'
      WHEN (SELECT true FROM "tailrace".inbox i WHERE i.lane = m.lane AND i.resolved_at IS NULL LIMIT 1) THEN 'h'
      ELSE 'n' END, '' ORDER BY m.n)
    FROM unnest(ids, lanes) WITH ORDINALITY AS m (id, lane, n));
END $$;
CREATE FUNCTION tailrace.lock_handlers() RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
  PERFORM pg_advisory_xact_lock(hashtextextended('tailrace handlers "tailrace"', 0));
END $$;
CREATE FUNCTION tailrace.name_handler(handler text, services text[]) RETURNS integer
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
  own_id integer := (SELECT n.handler_id FROM "tailrace".handler_names n WHERE n.name = handler);
  rival  text;
BEGIN
  IF own_id IS NOT NULL THEN
    RETURN own_id;
  END IF;
  own_id := greatest((('x' || left(encode(sha256(convert_to(handler, 'UTF8')), 'hex'), 8))::bit(32) & x'7fffffff')::integer, 1);
  IF pg_try_advisory_xact_lock(hashtextextended('tailrace handler "tailrace" ' || handler, 0)) THEN
    BEGIN
      INSERT INTO "tailrace".handlers (id, name) VALUES (own_id, handler);
      INSERT INTO "tailrace".handler_names (name, handler_id, services) VALUES (handler, own_id, name_handler.services);
    EXCEPTION WHEN unique_violation THEN
      -- Committed since this snapshot, which ON CONFLICT would not forgive in REPEATABLE READ.
      own_id := coalesce((SELECT n.handler_id FROM "tailrace".handler_names n WHERE n.name = handler), own_id);
    END;
  END IF;
  rival := (SELECT min(n.name) FROM "tailrace".handler_names n WHERE n.handler_id = own_id HAVING bool_and(n.name <> handler));
  IF rival IS NOT NULL THEN
    RAISE invalid_parameter_value USING MESSAGE = format(
      'tailrace: handler %L hashes to the same id as %L: choose another name', handler, rival);
  END IF;
  RETURN own_id;
END $$;
CREATE FUNCTION tailrace.outbox_view(OUT snapshot text, OUT last_seq bigint, OUT epoch text, OUT failed integer) RETURNS record
    LANGUAGE plpgsql
    AS $$
BEGIN
  -- A standby's snapshot lists no open transaction, so a late commit would be passed.
  IF pg_is_in_recovery() THEN
    RAISE object_not_in_prerequisite_state USING MESSAGE =
      'tailrace: a read of the outbox reached a standby: use an address that sends even read-only transactions to the primary';
  END IF;
  SELECT last_value - (NOT is_called)::integer INTO last_seq FROM "tailrace".outbox_seq;
  SELECT extract(epoch FROM pg_postmaster_start_time()) || '/' || rewinds INTO epoch FROM "tailrace".lease;
  PERFORM set_config('idle_in_transaction_session_timeout', '5s', true), set_config('jit', 'off', true),
    set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true);
  failed := (SELECT count(*) FROM (SELECT FROM "tailrace".outbox_failures ORDER BY seq LIMIT 100) f);
  snapshot := pg_current_snapshot();
END $$;
CREATE FUNCTION tailrace.publish(topic text, aggregate_type text, aggregate_id text, event_type text, payload jsonb, headers jsonb DEFAULT NULL::jsonb) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
  RETURN "tailrace".publish_bytes(topic, aggregate_type, aggregate_id, event_type,
    convert_to(payload::text, 'UTF8'), CASE WHEN payload IS NOT NULL THEN 'application/json' END, headers);
END $$;
CREATE FUNCTION tailrace.publish_bytes(topic text, aggregate_type text, aggregate_id text, event_type text, payload bytea, content_type text, headers jsonb DEFAULT NULL::jsonb) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
DECLARE
  setting     text := nullif(current_setting('tailrace.max_payload_bytes', true), '');
  max_payload integer := CASE WHEN setting IS NULL THEN 1000000
                           WHEN setting ~ '^ *[0-9]+ *$' THEN least(setting::numeric, 33554432) END;
  random_id   text := replace(gen_random_uuid()::text, '-', '');
  -- UUID version 7: ids that grow with time keep the indexes on them cheap.
  new_id      text := (lpad(to_hex((extract(epoch FROM clock_timestamp()) * 1000)::bigint), 12, '0')
                       || '7' || substr(random_id, 14))::uuid;
  header      record;
  own         jsonb;
  problem     text;
BEGIN
  problem := CASE
    WHEN max_payload IS NULL THEN
      format('tailrace.max_payload_bytes is %L: set it to a number of bytes, in digits alone', left(setting, 40))
    WHEN topic IS NULL OR topic !~ '^[A-Za-z0-9._-]+$' OR length(topic) > 249 OR topic IN ('.', '..') THEN
      format('topic %L is not legal: use 1 to 249 letters, digits, dots, underscores and hyphens, and not "." or ".."',
        left(topic, 260))
    WHEN octet_length(payload) > max_payload THEN
      format('the payload has %s bytes, over the limit of %s: publish a reference to the data, or raise tailrace.max_payload_bytes',
        octet_length(payload), max_payload)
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
  INSERT INTO "tailrace".outbox_events (id, topic, aggregate_type, aggregate_id, event_type, content_type,
    correlation_id, causation_id, traceparent, headers, payload)
  VALUES (new_id, topic, nullif(aggregate_type, ''), aggregate_id, nullif(event_type, ''), nullif(content_type, ''),
    nullif(headers ->> 'correlation_id', ''), nullif(headers ->> 'causation_id', ''),
    nullif(headers ->> 'traceparent', ''), own, payload);
  RETURN new_id;
END $_$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE tailrace.audit (
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    actor text NOT NULL,
    database_user text DEFAULT SESSION_USER NOT NULL,
    action text NOT NULL,
    target text NOT NULL,
    reason text NOT NULL,
    changed bigint NOT NULL,
    ids text[] COLLATE pg_catalog."C"
);
COMMENT ON TABLE tailrace.audit IS 'Private to Tailrace: what operators have changed.';
ALTER TABLE tailrace.audit ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tailrace.audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE tailrace.debezium (
    only_row boolean DEFAULT true NOT NULL,
    slot text NOT NULL,
    publication text NOT NULL,
    lost boolean DEFAULT false NOT NULL,
    CONSTRAINT debezium_only_row_check CHECK (only_row)
);
COMMENT ON TABLE tailrace.debezium IS 'Private to Tailrace: the slot that Debezium is enabled on.';
CREATE SEQUENCE tailrace.outbox_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE tailrace.outbox_events (
    seq bigint DEFAULT 
CASE
    WHEN (pg_current_xact_id() IS NOT NULL) THEN nextval('tailrace.outbox_seq'::regclass)
    ELSE NULL::bigint
END NOT NULL,
    created_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    aggregate_type text COLLATE pg_catalog."C",
    aggregate_id text COLLATE pg_catalog."C",
    event_type text COLLATE pg_catalog."C",
    source text DEFAULT 'postgres-c577ccd1'::text NOT NULL,
    content_type text,
    correlation_id text COLLATE pg_catalog."C",
    causation_id text COLLATE pg_catalog."C",
    traceparent text,
    headers jsonb,
    payload bytea,
    attempts integer
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='50000', autovacuum_vacuum_cost_delay='0', vacuum_truncate='false');
COMMENT ON TABLE tailrace.outbox_events IS 'Private to Tailrace: unsent events. Read the view events.';
CREATE VIEW tailrace.debezium_publication AS
 SELECT format('%s/%s'::text, r.oid, p.xmin) AS revision
   FROM (pg_publication p
     JOIN pg_publication_rel r ON ((r.prpubid = p.oid)))
  WHERE ((p.pubname = (('debezium_'::text || btrim('"tailrace"'::text, '"'::text)))::name) AND p.pubinsert AND (r.prrelid = ('tailrace.outbox_events'::regclass)::oid));
CREATE VIEW tailrace.debezium_slot AS
 SELECT d.slot,
    d.lost,
    COALESCE(s.active, false) AS active,
    s.confirmed_flush_lsn,
    s.restart_lsn,
    ((NOT d.lost) AND COALESCE((s.wal_status <> 'lost'::text), false) AND (EXISTS ( SELECT
           FROM tailrace.debezium_publication
          WHERE (debezium_publication.revision = d.publication)))) AS whole
   FROM (tailrace.debezium d
     LEFT JOIN pg_replication_slots s ON (((s.slot_name = d.slot) AND (s.database = current_database()))));
CREATE TABLE tailrace.outbox_failures (
    seq bigint NOT NULL,
    failed_at timestamp with time zone DEFAULT now() NOT NULL,
    topic text NOT NULL COLLATE pg_catalog."C",
    aggregate_id text COLLATE pg_catalog."C",
    error text NOT NULL
);
COMMENT ON TABLE tailrace.outbox_failures IS 'Private to Tailrace: which unsent events the broker has refused.';
CREATE TABLE tailrace.outbox_history (
    seq bigint NOT NULL,
    created_at timestamp with time zone NOT NULL,
    finished_at timestamp with time zone NOT NULL,
    broker_offset bigint,
    broker_partition integer,
    discarded boolean NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    aggregate_type text COLLATE pg_catalog."C",
    aggregate_id text COLLATE pg_catalog."C",
    event_type text COLLATE pg_catalog."C",
    source text NOT NULL,
    content_type text,
    correlation_id text COLLATE pg_catalog."C",
    causation_id text COLLATE pg_catalog."C",
    traceparent text,
    headers jsonb,
    payload bytea,
    erased boolean DEFAULT false NOT NULL,
    error text
)
PARTITION BY RANGE (finished_at);
ALTER TABLE ONLY tailrace.outbox_history ALTER COLUMN payload SET STORAGE EXTERNAL;
COMMENT ON TABLE tailrace.outbox_history IS 'Private to Tailrace: published and discarded events. Read the view events.';
CREATE VIEW tailrace.events AS
 SELECT e.id,
    e.topic,
    e.aggregate_type,
    e.aggregate_id,
    e.event_type,
    e.payload,
        CASE
            WHEN (f.seq IS NULL) THEN 'INIT'::text
            ELSE 'FAILED'::text
        END AS status,
    e.created_at,
    NULL::timestamp with time zone AS published_at
   FROM (tailrace.outbox_events e
     LEFT JOIN tailrace.outbox_failures f ON ((f.seq = e.seq)))
UNION ALL
 SELECT outbox_history.id,
    outbox_history.topic,
    outbox_history.aggregate_type,
    outbox_history.aggregate_id,
    outbox_history.event_type,
    outbox_history.payload,
        CASE
            WHEN outbox_history.discarded THEN 'DISCARDED'::text
            ELSE 'PUBLISHED'::text
        END AS status,
    outbox_history.created_at,
        CASE
            WHEN (NOT outbox_history.discarded) THEN outbox_history.finished_at
            ELSE NULL::timestamp with time zone
        END AS published_at
   FROM tailrace.outbox_history;
COMMENT ON VIEW tailrace.events IS 'Unsent events, and those in history. It may gain columns and statuses.';
CREATE TABLE tailrace.handler_names (
    name text NOT NULL COLLATE pg_catalog."C",
    handler_id integer NOT NULL,
    services text[] DEFAULT '{}'::text[] NOT NULL
);
COMMENT ON TABLE tailrace.handler_names IS 'Private to Tailrace: every name that a handler has had.';
CREATE TABLE tailrace.handler_topics (
    handler_id integer NOT NULL,
    topic text NOT NULL COLLATE pg_catalog."C",
    event_types text[],
    start_at timestamp with time zone,
    start_offsets jsonb,
    retired boolean DEFAULT false NOT NULL
);
COMMENT ON TABLE tailrace.handler_topics IS 'Private to Tailrace: what each handler reads, and from where.';
CREATE TABLE tailrace.handlers (
    id integer NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    consumer_group text,
    registered_at timestamp with time zone DEFAULT now() NOT NULL,
    retired_at timestamp with time zone,
    CONSTRAINT handlers_id_check CHECK ((id > 0))
);
COMMENT ON TABLE tailrace.handlers IS 'Private to Tailrace: the handlers that have run.';
CREATE TABLE tailrace.history_days (
    day date NOT NULL,
    revision bigint DEFAULT 0 NOT NULL,
    archive_begun_at timestamp with time zone,
    archived_revision bigint,
    CONSTRAINT history_days_check CHECK ((archived_revision <= revision))
);
COMMENT ON TABLE tailrace.history_days IS 'Private to Tailrace: erasures from history, and its archives.';
CREATE TABLE tailrace.housekeeping (
    only_row boolean DEFAULT true NOT NULL,
    holder text,
    expires_at timestamp with time zone,
    archiving boolean DEFAULT false NOT NULL,
    CONSTRAINT housekeeping_only_row_check CHECK (only_row)
);
COMMENT ON TABLE tailrace.housekeeping IS 'Private to Tailrace: who removes what has expired.';
CREATE TABLE tailrace.inbox (
    handler_id integer NOT NULL,
    resolved_at timestamp with time zone,
    message_id text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL,
    seq bigint,
    lane bigint,
    parked_at timestamp with time zone,
    due_at timestamp with time zone,
    attempts integer,
    running boolean,
    crashes integer,
    errors jsonb,
    topic text COLLATE pg_catalog."C",
    broker_partition integer,
    broker_offset bigint,
    key bytea,
    uuid bytea,
    headers jsonb,
    payload bytea,
    CONSTRAINT inbox_state CHECK (
CASE
    WHEN (resolved_at IS NULL) THEN (state = ANY ('{parked,dead}'::text[]))
    ELSE (state = ANY ('{applied,discarded}'::text[]))
END)
);
COMMENT ON TABLE tailrace.inbox IS 'Private to Tailrace: applied, parked, dead and discarded messages.';
CREATE TABLE tailrace.inbox_probation (
    handler_id integer NOT NULL,
    message_id text NOT NULL COLLATE pg_catalog."C",
    starts integer NOT NULL,
    process bigint NOT NULL,
    started_at timestamp with time zone DEFAULT now() NOT NULL
);
COMMENT ON TABLE tailrace.inbox_probation IS 'Private to Tailrace: messages that a process may have died of.';
CREATE SEQUENCE tailrace.inbox_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE tailrace.lease (
    only_row boolean DEFAULT true NOT NULL,
    fence bigint DEFAULT 0 NOT NULL,
    holder text,
    acquired_at timestamp with time zone,
    expires_at timestamp with time zone,
    report jsonb DEFAULT '{}'::jsonb NOT NULL,
    rewinds bigint DEFAULT 0 NOT NULL,
    CONSTRAINT lease_only_row_check CHECK (only_row)
);
COMMENT ON TABLE tailrace.lease IS 'Private to Tailrace: which forwarder is active.';
CREATE TABLE tailrace.migrations (
    version integer NOT NULL,
    name text NOT NULL,
    breaking boolean NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE tailrace.outbox_history_20250101 (
    seq bigint NOT NULL,
    created_at timestamp with time zone NOT NULL,
    finished_at timestamp with time zone NOT NULL,
    broker_offset bigint,
    broker_partition integer,
    discarded boolean NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    aggregate_type text COLLATE pg_catalog."C",
    aggregate_id text COLLATE pg_catalog."C",
    event_type text COLLATE pg_catalog."C",
    source text NOT NULL,
    content_type text,
    correlation_id text COLLATE pg_catalog."C",
    causation_id text COLLATE pg_catalog."C",
    traceparent text,
    headers jsonb,
    payload bytea,
    erased boolean DEFAULT false NOT NULL,
    error text
);
ALTER TABLE ONLY tailrace.outbox_history_20250101 ALTER COLUMN payload SET STORAGE EXTERNAL;
ALTER TABLE ONLY tailrace.outbox_history_20250101 REPLICA IDENTITY FULL;
ALTER TABLE ONLY tailrace.outbox_history ATTACH PARTITION tailrace.outbox_history_20250101 FOR VALUES FROM ('2025-01-01 00:00:00+00') TO ('2025-01-02 00:00:00+00');
INSERT INTO tailrace.audit OVERRIDING SYSTEM VALUE VALUES (1, '2025-01-01 11:59:59.966928+00', 'on-call', 'postgres', 'discard', 'key="discarded-event"', 'not wanted', 1, '{01a2b1ec-e4ff-7a57-b9c9-25b2fcfdd646}');
INSERT INTO tailrace.audit OVERRIDING SYSTEM VALUE VALUES (2, '2025-01-01 11:59:59.977997+00', 'on-call', 'postgres', 'discard', 'key="discarded-message"', 'not wanted', 1, '{01a2b1ec-e4fd-7404-9b57-fe4579d9ac2b}');
INSERT INTO tailrace.handler_names VALUES ('walker', 1487936292, '{postgres-c577ccd1}');
INSERT INTO tailrace.handler_names VALUES ('billing', 211142636, '{tailrace.claim}');
INSERT INTO tailrace.handler_topics VALUES (1487936292, 'steps', '{Step}', NULL, NULL, false);
INSERT INTO tailrace.handlers VALUES (1487936292, 'walker', 'postgres-c577ccd1.walker', '2025-01-01 11:59:59.552813+00', NULL);
INSERT INTO tailrace.handlers VALUES (211142636, 'billing', NULL, '2025-01-01 11:59:59.988741+00', NULL);
INSERT INTO tailrace.housekeeping VALUES (true, NULL, NULL, false);
INSERT INTO tailrace.inbox VALUES (1487936292, '2025-01-01 11:59:59.725772+00', '01a2b1ec-e4fc-7789-b46c-712f71bbd3cd', 'applied', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO tailrace.inbox VALUES (211142636, '2025-01-01 11:59:59.988741+00', 'm-1', 'applied', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO tailrace.inbox VALUES (1487936292, NULL, '01a2b1ec-e500-783f-8827-4343fe6360af', 'dead', 2, -7604657208843095581, '2025-01-01 11:59:59.769311+00', NULL, 1, NULL, NULL, '[{"at": "2026-12-26T10:37:02.31858956Z", "error": "permanent: no stock"}]', 'steps', 0, 2, '\x64656164', '\x30316132623165632d653530302d373833662d383832372d343334336665363336306166', '{"ce_id": "01a2b1ec-e500-783f-8827-4343fe6360af", "ce_time": "2026-12-26T10:37:02.080706Z", "ce_type": "Step", "ce_source": "postgres-c577ccd1", "ce_sequence": "00000000000000000006", "content-type": "application/json", "ce_specversion": "1.0", "correlation_id": "01a2b1ec-e500-783f-8827-4343fe6360af", "ce_aggregatetype": "walk"}', '\x7b224b6579223a2264656164222c224e223a307d');
INSERT INTO tailrace.inbox VALUES (1487936292, NULL, '01a2b1ec-e500-7b9b-b19e-1746508711b5', 'parked', 3, -7604657208843095581, '2025-01-01 11:59:59.794179+00', NULL, 0, NULL, NULL, NULL, 'steps', 0, 3, '\x64656164', '\x30316132623165632d653530302d376239622d623139652d313734363530383731316235', '{"ce_id": "01a2b1ec-e500-7b9b-b19e-1746508711b5", "ce_time": "2026-12-26T10:37:02.080918Z", "ce_type": "Step", "ce_source": "postgres-c577ccd1", "ce_sequence": "00000000000000000007", "content-type": "application/json", "ce_specversion": "1.0", "correlation_id": "01a2b1ec-e500-7b9b-b19e-1746508711b5", "ce_aggregatetype": "walk"}', '\x7b224b6579223a2264656164222c224e223a317d');
INSERT INTO tailrace.inbox VALUES (1487936292, NULL, '01a2b1ec-e500-7e8a-b4ea-1b2e293e9a0e', 'parked', 4, 7948428965999733133, '2025-01-01 11:59:59.808465+00', '2025-01-01 12:59:59.808465+00', 1, NULL, NULL, '[{"at": "2026-12-26T10:37:02.357742425Z", "error": "the provider is down"}]', 'steps', 0, 4, '\x7061726b6564', '\x30316132623165632d653530302d376538612d623465612d316232653239336539613065', '{"ce_id": "01a2b1ec-e500-7e8a-b4ea-1b2e293e9a0e", "ce_time": "2026-12-26T10:37:02.081178Z", "ce_type": "Step", "ce_source": "postgres-c577ccd1", "ce_sequence": "00000000000000000008", "content-type": "application/json", "ce_specversion": "1.0", "correlation_id": "01a2b1ec-e500-7e8a-b4ea-1b2e293e9a0e", "ce_aggregatetype": "walk"}', '\x7b224b6579223a227061726b6564222c224e223a307d');
INSERT INTO tailrace.inbox VALUES (1487936292, NULL, '01a2b1ec-e501-739a-9a7a-12c100d74702', 'parked', 5, 7948428965999733133, '2025-01-01 11:59:59.817818+00', NULL, 0, NULL, NULL, NULL, 'steps', 0, 5, '\x7061726b6564', '\x30316132623165632d653530312d373339612d396137612d313263313030643734373032', '{"ce_id": "01a2b1ec-e501-739a-9a7a-12c100d74702", "ce_time": "2026-12-26T10:37:02.081391Z", "ce_type": "Step", "ce_source": "postgres-c577ccd1", "ce_sequence": "00000000000000000009", "content-type": "application/json", "ce_specversion": "1.0", "correlation_id": "01a2b1ec-e501-739a-9a7a-12c100d74702", "ce_aggregatetype": "walk"}', '\x7b224b6579223a227061726b6564222c224e223a317d');
INSERT INTO tailrace.inbox VALUES (1487936292, '2025-01-01 11:59:59.977997+00', '01a2b1ec-e4fd-7404-9b57-fe4579d9ac2b', 'discarded', 1, -1228822453256122433, '2025-01-01 11:59:59.744039+00', '2025-01-01 11:59:59.977997+00', 1, NULL, NULL, '[{"at": "2026-12-26T10:37:02.29328358Z", "error": "permanent: no stock"}]', 'steps', 0, 1, '\x6469736361726465642d6d657373616765', '\x30316132623165632d653466642d373430342d396235372d666534353739643961633262', '{"ce_id": "01a2b1ec-e4fd-7404-9b57-fe4579d9ac2b", "ce_time": "2026-12-26T10:37:02.079596Z", "ce_type": "Step", "ce_source": "postgres-c577ccd1", "ce_sequence": "00000000000000000002", "content-type": "application/json", "ce_specversion": "1.0", "correlation_id": "01a2b1ec-e4fd-7404-9b57-fe4579d9ac2b", "ce_aggregatetype": "walk"}', '\x7b224b6579223a226469736361726465642d6d657373616765222c224e223a307d');
INSERT INTO tailrace.lease VALUES (true, 1, NULL, '2025-01-01 11:59:59.621712+00', NULL, '{}', 1);
INSERT INTO tailrace.migrations VALUES (1, '001_initial', false, '2025-01-01 11:59:59.148667+00');
INSERT INTO tailrace.outbox_events VALUES (5, '2025-01-01 11:59:59.531169+00', '01a2b1ec-e500-7496-b16a-c21a22d32170', 'steps', 'walk', 'failed', 'Step', 'postgres-c577ccd1', 'application/json', NULL, NULL, NULL, NULL, '\x7b224b6579223a226661696c6564222c224e223a317d', NULL);
INSERT INTO tailrace.outbox_events VALUES (4, '2025-01-01 11:59:59.530915+00', '01a2b1ec-e4ff-7f02-93af-b063eec8361d', 'steps', 'walk', 'failed', 'Step', 'postgres-c577ccd1', 'application/json', NULL, NULL, NULL, NULL, '\x7b224b6579223a226661696c6564222c224e223a302c22576569676874223a2278787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878227d', 1);
INSERT INTO tailrace.outbox_events VALUES (10, '2025-01-01 11:59:59.984101+00', '01a2b1ec-e6c5-715a-882b-1a90123bba8a', 'steps', 'walk', 'unsent', 'Step', 'postgres-c577ccd1', 'application/json', NULL, NULL, NULL, NULL, '\x7b224b6579223a22756e73656e74222c224e223a307d', NULL);
INSERT INTO tailrace.outbox_events VALUES (11, '2025-01-01 11:59:59.98726+00', '01a2b1ec-e6c8-7481-a534-59aeee46c457', 'steps', 'walk', 'unsent', 'Step', 'postgres-c577ccd1', 'application/json', NULL, NULL, NULL, '{"tenant": "t-1"}', '\x7b224e223a20312c20224b6579223a2022756e73656e74227d', NULL);
INSERT INTO tailrace.outbox_failures VALUES (4, '2025-01-01 11:59:59.653953+00', 'steps', 'failed', 'kafka server: Message was too large, server rejected it to avoid allocation error: raise the topic''s max.message.bytes and replay the event, or discard it (the broker says "The message is too large.")');
INSERT INTO tailrace.outbox_history_20250101 VALUES (1, '2025-01-01 11:59:59.527669+00', '2025-01-01 11:59:59.723469+00', 0, 0, false, '01a2b1ec-e4fc-7789-b46c-712f71bbd3cd', 'steps', 'walk', 'applied', 'Step', 'postgres-c577ccd1', 'application/json', NULL, NULL, NULL, NULL, '\x7b224b6579223a226170706c696564222c224e223a307d', false, NULL);
INSERT INTO tailrace.outbox_history_20250101 VALUES (2, '2025-01-01 11:59:59.530269+00', '2025-01-01 11:59:59.723469+00', 1, 0, false, '01a2b1ec-e4fd-7404-9b57-fe4579d9ac2b', 'steps', 'walk', 'discarded-message', 'Step', 'postgres-c577ccd1', 'application/json', NULL, NULL, NULL, NULL, '\x7b224b6579223a226469736361726465642d6d657373616765222c224e223a307d', false, NULL);
INSERT INTO tailrace.outbox_history_20250101 VALUES (6, '2025-01-01 11:59:59.531379+00', '2025-01-01 11:59:59.723469+00', 2, 0, false, '01a2b1ec-e500-783f-8827-4343fe6360af', 'steps', 'walk', 'dead', 'Step', 'postgres-c577ccd1', 'application/json', NULL, NULL, NULL, NULL, '\x7b224b6579223a2264656164222c224e223a307d', false, NULL);
INSERT INTO tailrace.outbox_history_20250101 VALUES (7, '2025-01-01 11:59:59.531591+00', '2025-01-01 11:59:59.723469+00', 3, 0, false, '01a2b1ec-e500-7b9b-b19e-1746508711b5', 'steps', 'walk', 'dead', 'Step', 'postgres-c577ccd1', 'application/json', NULL, NULL, NULL, NULL, '\x7b224b6579223a2264656164222c224e223a317d', false, NULL);
INSERT INTO tailrace.outbox_history_20250101 VALUES (8, '2025-01-01 11:59:59.531851+00', '2025-01-01 11:59:59.723469+00', 4, 0, false, '01a2b1ec-e500-7e8a-b4ea-1b2e293e9a0e', 'steps', 'walk', 'parked', 'Step', 'postgres-c577ccd1', 'application/json', NULL, NULL, NULL, NULL, '\x7b224b6579223a227061726b6564222c224e223a307d', false, NULL);
INSERT INTO tailrace.outbox_history_20250101 VALUES (9, '2025-01-01 11:59:59.532064+00', '2025-01-01 11:59:59.723469+00', 5, 0, false, '01a2b1ec-e501-739a-9a7a-12c100d74702', 'steps', 'walk', 'parked', 'Step', 'postgres-c577ccd1', 'application/json', NULL, NULL, NULL, NULL, '\x7b224b6579223a227061726b6564222c224e223a317d', false, NULL);
INSERT INTO tailrace.outbox_history_20250101 VALUES (3, '2025-01-01 11:59:59.530598+00', '2025-01-01 11:59:59.966928+00', NULL, NULL, true, '01a2b1ec-e4ff-7a57-b9c9-25b2fcfdd646', 'steps', 'walk', 'discarded-event', 'Step', 'postgres-c577ccd1', 'application/json', NULL, NULL, NULL, NULL, '\x7b224b6579223a226469736361726465642d6576656e74222c224e223a302c22576569676874223a2278787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878227d', false, 'kafka server: Message was too large, server rejected it to avoid allocation error: raise the topic''s max.message.bytes and replay the event, or discard it (the broker says "The message is too large.")');
SELECT pg_catalog.setval('tailrace.audit_id_seq', 2, true);
SELECT pg_catalog.setval('tailrace.inbox_seq', 5, true);
SELECT pg_catalog.setval('tailrace.outbox_seq', 11, true);
ALTER TABLE ONLY tailrace.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);
ALTER TABLE ONLY tailrace.debezium
    ADD CONSTRAINT debezium_pkey PRIMARY KEY (only_row);
ALTER TABLE ONLY tailrace.handler_names
    ADD CONSTRAINT handler_names_pkey PRIMARY KEY (name);
ALTER TABLE ONLY tailrace.handler_topics
    ADD CONSTRAINT handler_topics_pkey PRIMARY KEY (handler_id, topic);
ALTER TABLE ONLY tailrace.handlers
    ADD CONSTRAINT handlers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY tailrace.history_days
    ADD CONSTRAINT history_days_pkey PRIMARY KEY (day);
ALTER TABLE ONLY tailrace.housekeeping
    ADD CONSTRAINT housekeeping_pkey PRIMARY KEY (only_row);
ALTER TABLE ONLY tailrace.inbox
    ADD CONSTRAINT inbox_pkey PRIMARY KEY (message_id, handler_id);
ALTER TABLE ONLY tailrace.inbox_probation
    ADD CONSTRAINT inbox_probation_pkey PRIMARY KEY (handler_id, message_id);
ALTER TABLE ONLY tailrace.lease
    ADD CONSTRAINT lease_fence_key UNIQUE (fence);
ALTER TABLE ONLY tailrace.lease
    ADD CONSTRAINT lease_pkey PRIMARY KEY (only_row);
ALTER TABLE ONLY tailrace.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY tailrace.outbox_events
    ADD CONSTRAINT outbox_events_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY tailrace.outbox_failures
    ADD CONSTRAINT outbox_failures_pkey PRIMARY KEY (seq);
CREATE INDEX audit_ids ON tailrace.audit USING gin (ids);
CREATE INDEX inbox_due ON tailrace.inbox USING btree (handler_id, due_at) WHERE (due_at IS NOT NULL);
CREATE INDEX inbox_key ON tailrace.inbox USING btree (sha256(key)) WHERE (key IS NOT NULL);
CREATE INDEX inbox_lane ON tailrace.inbox USING btree (lane, seq) WHERE ((resolved_at IS NULL) OR (due_at IS NOT NULL));
CREATE INDEX inbox_resolved ON tailrace.inbox USING btree (resolved_at) WHERE (resolved_at IS NOT NULL);
CREATE INDEX outbox_failures_key ON tailrace.outbox_failures USING btree (topic, aggregate_id);
CREATE INDEX outbox_history_aggregate ON ONLY tailrace.outbox_history USING btree (aggregate_id) WHERE (aggregate_id IS NOT NULL);
CREATE INDEX outbox_history_20250101_aggregate_id_idx ON tailrace.outbox_history_20250101 USING btree (aggregate_id) WHERE (aggregate_id IS NOT NULL);
CREATE INDEX outbox_history_causation ON ONLY tailrace.outbox_history USING btree (causation_id) WHERE (causation_id IS NOT NULL);
CREATE INDEX outbox_history_20250101_causation_id_idx ON tailrace.outbox_history_20250101 USING btree (causation_id) WHERE (causation_id IS NOT NULL);
CREATE INDEX outbox_history_id ON ONLY tailrace.outbox_history USING btree (id);
CREATE INDEX outbox_history_20250101_id_idx ON tailrace.outbox_history_20250101 USING btree (id);
ALTER INDEX tailrace.outbox_history_aggregate ATTACH PARTITION tailrace.outbox_history_20250101_aggregate_id_idx;
ALTER INDEX tailrace.outbox_history_causation ATTACH PARTITION tailrace.outbox_history_20250101_causation_id_idx;
ALTER INDEX tailrace.outbox_history_id ATTACH PARTITION tailrace.outbox_history_20250101_id_idx;
ALTER TABLE ONLY tailrace.handler_names
    ADD CONSTRAINT handler_names_handler_id_fkey FOREIGN KEY (handler_id) REFERENCES tailrace.handlers(id);
ALTER TABLE ONLY tailrace.handler_topics
    ADD CONSTRAINT handler_topics_handler_id_fkey FOREIGN KEY (handler_id) REFERENCES tailrace.handlers(id);
REVOKE ALL ON FUNCTION tailrace.admit_connector(connector_slot text) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.claim(handler text, message_id text) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.create_publications() FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.drop_history(expired date) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.extend_history() FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.handler_id(handler text) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.inbox_claim(handler integer, ids text[], lanes bigint[], patience_ms integer) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.lock_handlers() FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.name_handler(handler text, services text[]) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.outbox_view(OUT snapshot text, OUT last_seq bigint, OUT epoch text, OUT failed integer) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.publish(topic text, aggregate_type text, aggregate_id text, event_type text, payload jsonb, headers jsonb) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.publish_bytes(topic text, aggregate_type text, aggregate_id text, event_type text, payload bytea, content_type text, headers jsonb) FROM PUBLIC;
