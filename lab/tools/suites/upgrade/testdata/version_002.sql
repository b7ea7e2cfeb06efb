-- Made by: go -C lab/tools test ./suites/upgrade -record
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
    SET jit TO 'off'
    AS $$
BEGIN
  IF connector_slot IS NOT NULL AND NOT EXISTS (SELECT FROM "tailrace".debezium_slot WHERE slot = connector_slot AND whole) THEN
    RAISE object_not_in_prerequisite_state USING MESSAGE = format(
      'tailrace: Debezium is not enabled on slot %s: run "tailrace debezium enable", then start the connector', connector_slot);
  END IF;
  PERFORM "tailrace".note_slot(by_connector => true);
END $$;
CREATE FUNCTION tailrace.announce_route(handlers text[], route_topic text, route_type text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
  ids integer[] := ARRAY(SELECT handler_id FROM "tailrace".handler_names WHERE name = ANY (handlers));
BEGIN
  -- With another handler's route it is a move, which no running instance has to wait for.
  IF EXISTS (SELECT FROM "tailrace".handler_routes r JOIN "tailrace".handler_names n USING (handler_id)
      WHERE (topic, event_type) = (route_topic, route_type) AND state = 'current' AND handler_id <> ALL (ids)
        AND n.services && ARRAY(SELECT unnest(services) FROM "tailrace".handler_names WHERE name = ANY (handlers))) THEN
    RETURN true;
  END IF;
  INSERT INTO "tailrace".announced_routes (handler_id, topic, event_type, inbox_id)
  SELECT id, route_topic, route_type, coalesce((
    SELECT inbox_id FROM "tailrace".handler_routes WHERE handler_id = id AND topic = route_topic AND state <> 'dropped'
    ORDER BY inbox_id <> id, inbox_id LIMIT 1), id)
  FROM "tailrace".handlers WHERE id = ANY (ids) AND (id, route_topic, route_type) NOT IN (
    SELECT handler_id, topic, event_type FROM "tailrace".handler_routes
    UNION ALL SELECT handler_id, topic, event_type FROM "tailrace".announced_routes);
  RETURN NOT EXISTS (SELECT FROM "tailrace".announced_routes WHERE written_in = pg_current_xact_id());
END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE tailrace.adoption_queue (
    adoption text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    adopted_row jsonb,
    created_at timestamp with time zone,
    id text,
    topic text,
    aggregate_type text,
    aggregate_id text,
    event_type text,
    source text,
    content_type text,
    correlation_id text,
    causation_id text,
    traceparent text,
    headers jsonb,
    payload bytea,
    error text,
    malformed boolean
);
COMMENT ON TABLE tailrace.adoption_queue IS 'Private to Tailrace: events that wait for the end of a takeover.';
CREATE FUNCTION tailrace.check_adopted(e tailrace.adoption_queue, flag text) RETURNS tailrace.adoption_queue
    LANGUAGE plpgsql STABLE
    AS $_$
DECLARE
  setting     text := current_setting('tailrace.max_payload_bytes', true);
  max_payload integer := CASE WHEN setting ~ '^ *[0-9]+ *$' THEN least(setting::numeric, 33554432) ELSE 1000000 END;
BEGIN
  e.error := coalesce(e.error, CASE
    WHEN flag IS NOT NULL THEN format('the expression of %s failed for this row', flag)
    WHEN e.topic IS NULL OR e.topic !~ '^[A-Za-z0-9._-]+$' OR length(e.topic) > 249 OR e.topic IN ('.', '..') THEN
      'the topic is not legal: it must be 1 to 249 letters, digits, dots, underscores and hyphens'
    WHEN octet_length(e.id) > 1024 THEN 'the id is over 1024 bytes'
    WHEN octet_length(e.aggregate_id) > 1024 THEN 'the key is over 1024 bytes'
    WHEN greatest(octet_length(e.aggregate_type), octet_length(e.event_type)) > 255 THEN 'the type is over 255 bytes'
    WHEN octet_length(e.payload) > 33554432 THEN 'the payload is over 32 MiB'
  END);
  IF e.error IS NOT NULL THEN
    e.error := e.error || '; a replay cannot fix that: correct the row and mark it as unsent, then discard this event';
    e.malformed := true;
    e.id := left(e.id, 512);
    e.topic := coalesce(nullif(left(e.topic, 260), ''), '(none)');
    e.aggregate_id := CASE WHEN octet_length(e.aggregate_id) > 1024 THEN left(e.aggregate_id, 300) ELSE e.aggregate_id END;
    e.aggregate_type := left(e.aggregate_type, 255);
    e.event_type := left(e.event_type, 255);
  ELSIF octet_length(e.payload) > max_payload THEN
    e.error := format('the payload has %s bytes, over the limit of %s: replay it if the topic takes that much, or discard it',
      octet_length(e.payload), max_payload);
  END IF;
  RETURN e;
END $_$;
CREATE FUNCTION tailrace.check_era(handler integer, eras bigint[]) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
  IF eras IS NULL THEN
    RETURN true;
  END IF;
  -- Waiting for a seek would use up the handler's timeout.
  IF pg_try_advisory_xact_lock_shared("tailrace".seek_lock(handler)) THEN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
      -- This changes nothing, but fails if a seek has committed since the snapshot.
      INSERT INTO "tailrace".handler_generations (handler_id) VALUES (handler) ON CONFLICT DO NOTHING;
    END IF;
    IF (SELECT "tailrace".server_era() # generation FROM "tailrace".handler_generations WHERE handler_id = handler) = ALL (eras) THEN
      RETURN true;
    END IF;
  END IF;
  RAISE USING ERRCODE = '55T01', MESSAGE = 'tailrace: the handler starts again from its stored positions, after a seek or a change of server';
END $$;
CREATE FUNCTION tailrace.check_event(topic text, aggregate_type text, aggregate_id text, event_type text, payload bytea, content_type text, headers jsonb) RETURNS jsonb
    LANGUAGE plpgsql
    AS $_$
DECLARE
  setting     text := nullif(current_setting('tailrace.max_payload_bytes', true), '');
  max_payload integer := CASE WHEN setting IS NULL THEN 1000000
                           WHEN setting ~ '^ *[0-9]+ *$' THEN least(setting::numeric, 33554432) END;
  header      record;
  own         jsonb;
  count       integer := 0;
  size        bigint := 0;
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
  END;
  IF problem IS NULL AND jsonb_typeof(headers) = 'object' THEN
    FOR header IN SELECT key, value FROM jsonb_each(jsonb_strip_nulls(headers)) LOOP
      count := count + 1;
      size := size + octet_length(header.key) + octet_length(header.value #>> '{}');
      problem := CASE
        WHEN count > 1000 THEN 'there are over 1000 headers: move data into the payload'
        WHEN size > 32768 THEN 'the headers are over 32768 bytes: move data into the payload'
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
  RETURN own;
END $_$;
CREATE FUNCTION tailrace.check_schedule_name(name text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
  IF name IS NULL OR octet_length(name) NOT BETWEEN 1 AND 2048 OR name ~ '[\x01-\x1f\x7f]' THEN
    RAISE invalid_parameter_value USING MESSAGE = 'tailrace: the name is not legal: use 1 to 2048 bytes of text with no control character';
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
CREATE FUNCTION tailrace.continue_adoption(adoption text, OUT state text, OUT backlog bigint, OUT waiting text) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
DECLARE
  a "tailrace".adoptions;
BEGIN
  SELECT * INTO a FROM "tailrace".adoptions WHERE name = adoption FOR UPDATE SKIP LOCKED;
  IF NOT FOUND THEN
    waiting := 'another process that works on it';
  ELSIF a.state <> 'adopted' THEN
    EXECUTE format('SELECT "tailrace".%I($1)', a.name || '_step') INTO waiting USING a;
  END IF;
  SELECT s.state, s.backlog INTO state, backlog FROM "tailrace".adoptions s WHERE name = adoption;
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
    RETURN 'postgres-5ff03d35'::text;
CREATE FUNCTION tailrace.drop_history(expired date) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    SET "TimeZone" TO 'UTC'
    AS $$
DECLARE
  history regclass := '"tailrace".outbox_history';
  part    regclass := (SELECT inhrelid FROM pg_inherits
    WHERE inhparent = history AND inhrelid = to_regclass('"tailrace".outbox_history_' || to_char(expired, 'YYYYMMDD')));
BEGIN
  IF (expired < current_date) IS NOT TRUE THEN
    RAISE invalid_parameter_value USING MESSAGE = format('tailrace: %L is not a past day', expired);
  END IF;
  IF part IS NOT NULL THEN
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
  ELSIF NOT EXISTS (SELECT FROM "tailrace".outbox_history WHERE finished_at >= expired AND finished_at < expired + 1) THEN
    RETURN;
  END IF;
  -- The row lock waits for an erase, so this sees every one that touched the day.
  IF (SELECT archiving FROM "tailrace".housekeeping) AND NOT EXISTS (
    SELECT FROM "tailrace".history_days WHERE day = expired AND (emptied OR archived_revision = revision) FOR UPDATE)
  THEN
    RAISE object_not_in_prerequisite_state USING MESSAGE = format('tailrace: %s has no current archive', expired);
  END IF;
  DELETE FROM "tailrace".history_days WHERE day = expired AND archive_begun_at IS NULL;
  IF part IS NOT NULL AND NOT "tailrace".history_is_published() THEN
    EXECUTE format('DROP TABLE %s', part);
    RETURN;
  END IF;
  UPDATE "tailrace".history_days SET emptied = true WHERE day = expired AND NOT emptied;
  IF part IS NOT NULL THEN
    EXECUTE format('TRUNCATE %s', part);
  ELSE
    DELETE FROM "tailrace".outbox_history_rest WHERE ctid = ANY (ARRAY (
      SELECT ctid FROM "tailrace".outbox_history_rest WHERE finished_at >= expired AND finished_at < expired + 1
      ORDER BY finished_at LIMIT 10000));
  END IF;
END $$;
CREATE FUNCTION tailrace.drop_row() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN RETURN NULL; END $$;
CREATE FUNCTION tailrace.event_id(id text) RETURNS text
    LANGUAGE plpgsql
    AS $$
BEGIN
  IF id = '' OR octet_length(id) > 255 THEN
    RAISE invalid_parameter_value USING MESSAGE = 'tailrace: id is empty or over 255 bytes: pass a shorter one, or NULL for a new one';
  END IF;
  RETURN coalesce(id, "tailrace".new_event_id());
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
  IF to_regclass('"tailrace".outbox_history_rest') IS NULL THEN
    LOCK TABLE ONLY "tailrace".outbox_history IN SHARE UPDATE EXCLUSIVE MODE;
    IF to_regclass('"tailrace".outbox_history_rest') IS NULL THEN
      -- Its rows expire by DELETE. With no key, a subscriber would scan the table for each.
      CREATE TABLE "tailrace".outbox_history_rest (
        LIKE "tailrace".outbox_history INCLUDING ALL EXCLUDING INDEXES, PRIMARY KEY (finished_at, seq));
      ALTER TABLE "tailrace".outbox_history ATTACH PARTITION "tailrace".outbox_history_rest DEFAULT;
    END IF;
  END IF;
  FOR ahead IN 0..7 LOOP
    day := current_date + ahead;
    name := '"tailrace".outbox_history_' || to_char(day, 'YYYYMMDD');
    CONTINUE WHEN to_regclass(name) IS NOT NULL;
    -- ATTACH reads the whole default partition, and the forwarder would wait for that.
    EXIT WHEN "tailrace".history_is_published() OR pg_relation_size('"tailrace".outbox_history_rest') > 128 * 2 ^ 20;
    LOCK TABLE ONLY "tailrace".outbox_history IN SHARE UPDATE EXCLUSIVE MODE;
    CONTINUE WHEN to_regclass(name) IS NOT NULL
      OR EXISTS (SELECT FROM "tailrace".outbox_history_rest WHERE finished_at >= day AND finished_at < day + 1);
    BEGIN
      SET LOCAL lock_timeout = '100ms';
      LOCK TABLE "tailrace".outbox_history_rest;
    EXCEPTION WHEN lock_not_available THEN
      EXIT; -- someone reads history, and there are days to spare
    END;
    EXECUTE format('CREATE TABLE %s (LIKE "tailrace".outbox_history INCLUDING ALL EXCLUDING INDEXES)', name);
    -- Without it, anyone's publication FOR ALL TABLES would make an erase fail.
    EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', name);
    EXECUTE format('ALTER TABLE "tailrace".outbox_history ATTACH PARTITION %s FOR VALUES FROM (%L) TO (%L)',
      name, day::timestamptz, (day + 1)::timestamptz);
    made := made + 1;
  END LOOP;
  RETURN made;
END $$;
CREATE FUNCTION tailrace.from_micros(micros bigint) RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    RETURN ('1970-01-01 00:00:00+00'::timestamp with time zone + ((micros)::double precision * '00:00:00.000001'::interval));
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
CREATE TABLE tailrace.adoptions (
    name text NOT NULL,
    relation regclass NOT NULL,
    table_name text NOT NULL,
    source text NOT NULL,
    mapping jsonb NOT NULL,
    state text NOT NULL,
    adopted_at timestamp with time zone DEFAULT now() NOT NULL,
    slots text[],
    slots_lsn pg_lsn,
    released_to bigint,
    backlog bigint DEFAULT 0 NOT NULL,
    earlier_state text,
    earlier_end bigint,
    CONSTRAINT adoptions_state_check CHECK ((state = ANY ('{listing,taking,releasing,adopted}'::text[])))
);
COMMENT ON TABLE tailrace.adoptions IS 'Private to Tailrace: the outbox tables whose rows become events.';
CREATE FUNCTION tailrace.has_triggers(a tailrace.adoptions) RETURNS boolean
    LANGUAGE sql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
  SELECT count(*) FILTER (WHERE tgrelid = a.relation) = CASE WHEN coalesce(a.mapping ->> 'mark', '') = '' THEN 1 ELSE 4 END
    AND bool_and(tgenabled IN ('O', 'A')) IS TRUE
  FROM pg_trigger t JOIN pg_proc p ON p.oid = tgfoid
  WHERE p.pronamespace = '"tailrace"'::regnamespace AND starts_with(p.proname, a.name)
$$;
CREATE FUNCTION tailrace.history_is_published() RETURNS boolean
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
  RETURN EXISTS (SELECT FROM pg_publication_tables
    WHERE schemaname = btrim('"tailrace"', '"') AND starts_with(tablename, 'outbox_history'));
END $$;
CREATE FUNCTION tailrace.inbox_check(handler integer, ids text[], fingerprints bigint[], lanes bigint[]) RETURNS text
    LANGUAGE plpgsql STABLE
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
BEGIN
  RETURN (
    SELECT string_agg(coalesce(
      (SELECT "tailrace".inbox_compare(i.fingerprint, m.fingerprint) FROM "tailrace".inbox i WHERE i.message_id = m.id AND i.handler_id = handler),
      (SELECT 'h' FROM "tailrace".inbox i WHERE i.lane = m.lane AND i.resolved_at IS NULL LIMIT 1), 'n'), '' ORDER BY m.n)
    FROM unnest(ids, fingerprints, lanes) WITH ORDINALITY AS m (id, fingerprint, lane, n));
END $$;
CREATE FUNCTION tailrace.inbox_claim(handler integer, ids text[], lanes bigint[], patience_ms integer) RETURNS text
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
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
CREATE FUNCTION tailrace.inbox_compare(stored bigint, given bigint) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$
  SELECT CASE
    WHEN coalesce(stored, 0) = 0 OR given = 0 THEN 'd'
    WHEN stored >> 40 <> given >> 40 AND stored >> 40 <> 0 AND given >> 40 <> 0 THEN 'o'
    WHEN stored << 24 = given << 24 THEN 'd'
    ELSE 'c' END
$$;
CREATE FUNCTION tailrace.inbox_record(handler integer, ids text[], fingerprints bigint[], lanes bigint[], idle_ms integer, topics text[], types text[], aggregate_types text[], keys text[]) RETURNS text
    LANGUAGE plpgsql
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
  fresh_ids          text[];
  fresh_fingerprints bigint[];
BEGIN
  -- A frozen process must not keep the message from its successor for ever.
  PERFORM set_config('idle_in_transaction_session_timeout', idle_ms::text, true);
  -- Nor must a statement that has no context, which pgx does not cancel.
  PERFORM set_config('statement_timeout', coalesce(nullif(current_setting('statement_timeout'), '0'), idle_ms::text), true);
  WITH claimed AS (
    INSERT INTO "tailrace".inbox (handler_id, resolved_at, message_id, state, fingerprint, topic, event_type, aggregate_type, applied_key)
    SELECT handler, now(), m.id, 'applied', m.fingerprint, coalesce(m.topic, topics[1]), coalesce(m.type, types[1]),
      nullif(coalesce(m.aggregate_type, aggregate_types[1]), ''), nullif(m.key, '')
    FROM unnest(ids, fingerprints, topics, types, aggregate_types, keys) AS m (id, fingerprint, topic, type, aggregate_type, key)
    ON CONFLICT DO NOTHING
    RETURNING message_id, fingerprint)
  SELECT array_agg(message_id), array_agg(fingerprint) INTO fresh_ids, fresh_fingerprints FROM claimed;
  IF cardinality(fresh_ids) = cardinality(ids) THEN
    RETURN (
      SELECT string_agg(CASE
        WHEN (SELECT true FROM "tailrace".inbox i WHERE i.lane = m.lane AND i.resolved_at IS NULL LIMIT 1) THEN 'h'
        ELSE 'n' END, '' ORDER BY m.n)
      FROM unnest(lanes) WITH ORDINALITY AS m (lane, n));
  END IF;
  RETURN (
    SELECT string_agg(CASE
      WHEN (m.id, m.fingerprint) NOT IN (SELECT * FROM unnest(fresh_ids, fresh_fingerprints)) THEN coalesce(
        (SELECT "tailrace".inbox_compare(i.fingerprint, m.fingerprint) FROM "tailrace".inbox i WHERE i.message_id = m.id AND i.handler_id = handler),
        'o') -- the row has just expired
      WHEN (SELECT true FROM "tailrace".inbox i WHERE i.lane = m.lane AND i.resolved_at IS NULL LIMIT 1) THEN 'h'
      ELSE 'n' END, '' ORDER BY m.n)
    FROM unnest(ids, fingerprints, lanes) WITH ORDINALITY AS m (id, fingerprint, lane, n));
END $$;
CREATE FUNCTION tailrace.is_own_row(row_xmin xid, created_at timestamp with time zone) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
  own   bigint := pg_current_xact_id()::text::bigint;
  ahead bigint := (row_xmin::text::bigint - own) & 4294967295;
BEGIN
  RETURN CASE WHEN created_at < now() OR ahead >= 2147483648 THEN false
    ELSE ahead = 0 OR pg_xact_status((own + ahead)::text::xid8) = 'in progress' END;
END $$;
CREATE FUNCTION tailrace.is_quiet(handler integer, its_topic text, its_partition integer, its_offset bigint) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
  RETURN EXISTS (
    SELECT FROM "tailrace".positions p
    WHERE (p.handler_id, p.topic, p.partition) = (handler, its_topic, its_partition) AND its_offset < rebuild_until
      AND (its_offset < quiet_until OR EXISTS (SELECT FROM "tailrace".quiet_records q
        WHERE (q.handler_id, q.topic, q.partition, q.broker_offset) = (handler, its_topic, its_partition, its_offset))));
END $$;
CREATE FUNCTION tailrace.kept_days() RETURNS SETOF date
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET "TimeZone" TO 'UTC'
    AS $_$
DECLARE
  published boolean := "tailrace".history_is_published();
  day       date := '-infinity';
BEGIN
  RETURN QUERY
    SELECT to_date(right(c.relname, 8), 'YYYYMMDD') FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid
    WHERE inhparent = '"tailrace".outbox_history'::regclass AND c.relname ~ '^outbox_history_[0-9]{8}$'
      AND (NOT published OR pg_relation_size(c.oid) > 0);
  WHILE to_regclass('"tailrace".outbox_history_rest') IS NOT NULL LOOP
    day := (SELECT min(finished_at) FROM "tailrace".outbox_history_rest WHERE finished_at >= day + 1);
    EXIT WHEN day IS NULL;
    RETURN NEXT day;
  END LOOP;
END $_$;
CREATE FUNCTION tailrace.lock_handlers() RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
  PERFORM pg_advisory_xact_lock(hashtextextended('tailrace handlers "tailrace"', 0));
END $$;
CREATE FUNCTION tailrace.lock_writers(relation regclass, mode text) RETURNS text
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    AS $$
BEGIN
  -- This lock stops no read or write, and the wait for it sends autovacuum away.
  EXECUTE format('LOCK TABLE %s IN SHARE UPDATE EXCLUSIVE MODE', relation);
  PERFORM set_config('lock_timeout', (100 + 400 * random())::integer::text, true);
  EXECUTE format('LOCK TABLE %s IN %s MODE', relation, mode);
  RETURN NULL;
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
  RETURN format('open transactions on %s', relation) || coalesce((
    SELECT ' (process ' || string_agg(DISTINCT pid::text, ', ') || ')' FROM pg_locks l
    WHERE l.relation = lock_writers.relation AND granted AND pid <> pg_backend_pid()
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())), '');
END $$;
CREATE FUNCTION tailrace.move_inbox_horizons() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
  INSERT INTO "tailrace".inbox_horizons AS h
  SELECT handler_id, least(max(resolved_at) + interval '5 minutes', now()) FROM expired
  WHERE resolved_at IS NOT NULL GROUP BY handler_id ORDER BY handler_id
  ON CONFLICT (handler_id) DO UPDATE SET expired_until = greatest(h.expired_until, excluded.expired_until);
  RETURN NULL;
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
CREATE FUNCTION tailrace.new_event_id() RETURNS text
    LANGUAGE sql
    RETURN ((((lpad(to_hex(((EXTRACT(epoch FROM clock_timestamp()) * (1000)::numeric))::bigint), 12, '0'::text) || '7'::text) || substr(replace((gen_random_uuid())::text, '-'::text, ''::text), 14)))::uuid)::text;
CREATE FUNCTION tailrace.next_scheduled(after_due bigint, after_seq bigint, except_topics text[], horizon bigint, OUT clock bigint, OUT due bigint, OUT in_use boolean) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
BEGIN
  clock := "tailrace".to_micros(clock_timestamp());
  SELECT "tailrace".to_micros(due_at) INTO due FROM "tailrace".scheduled_events
  WHERE (due_at, seq) > ("tailrace".from_micros(after_due), after_seq) AND due_at <= "tailrace".from_micros(clock + horizon)
    AND topic <> ALL (except_topics)
  ORDER BY due_at, seq LIMIT 1;
  in_use := FOUND OR pg_sequence_last_value('"tailrace".scheduled_seq') IS NOT NULL;
  due := coalesce(due, clock + horizon);
END $$;
CREATE FUNCTION tailrace.note_slot(by_connector boolean) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    AS $$
DECLARE
  noted "tailrace".debezium;
BEGIN
  SELECT * INTO noted FROM "tailrace".debezium FOR UPDATE SKIP LOCKED;
  IF NOT FOUND THEN
    RETURN;
  END IF;
  -- Both come before the look, or a slot made in between would pass.
  IF by_connector THEN
    noted.seen_reads := (SELECT total_txns FROM pg_stat_replication_slots WHERE slot_name = noted.slot);
  END IF;
  noted.seen_lsn := pg_current_wal_insert_lsn();
  UPDATE "tailrace".debezium SET seen_slot = s.slot, seen_lsn = noted.seen_lsn, seen_pid = s.active_pid, seen_reads = noted.seen_reads
  FROM "tailrace".debezium_slot s WHERE s.whole;
END $$;
CREATE FUNCTION tailrace.note_slot_on_renewal() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
  PERFORM "tailrace".note_slot(by_connector => false);
  RETURN NULL;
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
CREATE FUNCTION tailrace.publish(topic text, aggregate_type text, aggregate_id text, event_type text, payload jsonb, headers jsonb DEFAULT NULL::jsonb, id text DEFAULT NULL::text) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
  RETURN "tailrace".publish_bytes(topic, aggregate_type, aggregate_id, event_type,
    convert_to(payload::text, 'UTF8'), CASE WHEN payload IS NOT NULL THEN 'application/json' END, headers, id);
END $$;
CREATE FUNCTION tailrace.publish_bytes(topic text, aggregate_type text, aggregate_id text, event_type text, payload bytea, content_type text, headers jsonb DEFAULT NULL::jsonb, id text DEFAULT NULL::text) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
  own    jsonb := "tailrace".check_event(topic, aggregate_type, aggregate_id, event_type, payload, content_type, headers);
  new_id text := CASE WHEN id IS NULL THEN "tailrace".new_event_id() ELSE "tailrace".event_id(id) END;
BEGIN
  INSERT INTO "tailrace".outbox_events (id, topic, aggregate_type, aggregate_id, event_type, content_type,
    correlation_id, causation_id, traceparent, headers, payload)
  VALUES (new_id, topic, nullif(aggregate_type, ''), aggregate_id, nullif(event_type, ''), nullif(content_type, ''),
    nullif(headers ->> 'correlation_id', ''), nullif(headers ->> 'causation_id', ''),
    nullif(headers ->> 'traceparent', ''), own, payload);
  RETURN new_id;
END $$;
CREATE FUNCTION tailrace.publish_bytes_v1(topic text, aggregate_type text, aggregate_id text, event_type text, payload bytea, content_type text, headers jsonb DEFAULT NULL::jsonb) RETURNS text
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
CREATE FUNCTION tailrace.publish_v1(topic text, aggregate_type text, aggregate_id text, event_type text, payload jsonb, headers jsonb DEFAULT NULL::jsonb) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
  RETURN "tailrace".publish_bytes(topic, aggregate_type, aggregate_id, event_type,
    convert_to(payload::text, 'UTF8'), CASE WHEN payload IS NOT NULL THEN 'application/json' END, headers);
END $$;
CREATE FUNCTION tailrace.release_adopted(a tailrace.adoptions, batch integer) RETURNS integer
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
DECLARE
  lowest   bigint := coalesce(a.released_to, -9223372036854775807);
  highest  bigint := (SELECT max(position) FROM (
    SELECT position FROM "tailrace".adoption_queue WHERE adoption = a.name AND position >= lowest ORDER BY position LIMIT batch) first);
  released integer;
  old      integer;
BEGIN
  WITH queued AS (DELETE FROM "tailrace".adoption_queue WHERE adoption = a.name AND position BETWEEN lowest AND highest RETURNING *),
  numbered AS MATERIALIZED (SELECT nextval('"tailrace".outbox_seq') AS seq, * FROM (SELECT * FROM queued ORDER BY position) ordered),
  failed AS (
    INSERT INTO "tailrace".outbox_failures (seq, topic, aggregate_id, error, malformed)
    SELECT seq, topic, aggregate_id, error, malformed FROM numbered WHERE error IS NOT NULL),
  stored AS (
    INSERT INTO "tailrace".outbox_events (seq, adopted_row, created_at, id, topic, aggregate_type, aggregate_id, event_type,
      source, content_type, correlation_id, causation_id, traceparent, headers, payload)
    SELECT seq, adopted_row, created_at, id, topic, aggregate_type, aggregate_id, event_type,
      source, content_type, correlation_id, causation_id, traceparent, headers, payload FROM numbered)
  SELECT count(*), count(*) FILTER (WHERE position < 0) INTO released, old FROM numbered;
  -- A new row can commit late, so the search for those always starts at 0.
  UPDATE "tailrace".adoptions SET released_to = least(highest, 0),
    backlog = CASE WHEN old = batch THEN greatest(backlog - old, 0) ELSE 0 END WHERE name = a.name;
  RETURN released;
END $$;
CREATE FUNCTION tailrace.release_scheduled(after_due bigint, after_seq bigint, topics text[], only_these boolean, held_keys text[], max_rows integer, max_bytes integer, OUT last_due bigint, OUT last_seq bigint, OUT is_full boolean, OUT held text[], OUT released_topics text[], OUT counts bigint[], OUT newest bigint[]) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
  clock timestamptz := clock_timestamp();
BEGIN
  WITH locked AS MATERIALIZED (
    SELECT ctid AS place, due_at, seq, topic, aggregate_id, coalesce(octet_length(payload), 0) + coalesce(pg_column_size(headers), 0) AS size
    FROM "tailrace".scheduled_events
    WHERE (due_at, seq) > ("tailrace".from_micros(after_due), after_seq) AND due_at <= clock AND (topic = ANY (topics)) = only_these
      AND (topic || ' ' || aggregate_id = ANY (held_keys)) IS NOT TRUE
    ORDER BY due_at, seq LIMIT max_rows FOR UPDATE SKIP LOCKED),
  batch AS MATERIALIZED (
    SELECT * FROM (SELECT *, sum(size) OVER (ORDER BY due_at, seq ROWS UNBOUNDED PRECEDING) - size AS bytes_before FROM locked) l
    WHERE bytes_before < max_bytes),
  -- For each key, the first event that is not in the batch, if it comes before one that is.
  staying AS MATERIALIZED (
    SELECT s.* FROM (
      SELECT DISTINCT ON (aggregate_id, topic) * FROM batch WHERE aggregate_id IS NOT NULL
      ORDER BY aggregate_id, topic, due_at DESC, seq DESC) k, LATERAL (
      SELECT aggregate_id, topic, due_at, seq FROM "tailrace".scheduled_events
      WHERE aggregate_id = k.aggregate_id AND topic = k.topic AND (due_at AT TIME ZONE 'UTC', seq) < (k.due_at AT TIME ZONE 'UTC', k.seq)
        AND ctid NOT IN (SELECT place FROM batch)
      ORDER BY due_at AT TIME ZONE 'UTC', seq LIMIT 1) s),
  behind AS MATERIALIZED (
    SELECT b.* FROM batch b JOIN staying s USING (aggregate_id, topic) WHERE (s.due_at, s.seq) < (b.due_at, b.seq)),
  taken AS (
    DELETE FROM "tailrace".scheduled_events
    WHERE ctid = ANY (ARRAY(SELECT place FROM batch WHERE place NOT IN (SELECT place FROM behind))) RETURNING *),
  released AS (
    INSERT INTO "tailrace".outbox_events (id, topic, aggregate_type, aggregate_id, event_type, source, content_type,
      correlation_id, causation_id, traceparent, headers, payload)
    SELECT id, topic, aggregate_type, aggregate_id, event_type, source, content_type, correlation_id, causation_id, traceparent, headers, payload
    FROM taken ORDER BY due_at, seq RETURNING topic, seq)
  SELECT coalesce("tailrace".to_micros(l.due_at), after_due), coalesce(l.seq, after_seq),
    (SELECT count(*) = max_rows OR count(*) > (SELECT count(*) FROM batch) FROM locked),
    ARRAY(SELECT DISTINCT topic || ' ' || aggregate_id FROM behind), r.*
  INTO last_due, last_seq, is_full, held, released_topics, counts, newest
  FROM (SELECT array_agg(topic), array_agg(n), array_agg(seq) FROM (SELECT topic, count(*) AS n, max(seq) AS seq FROM released GROUP BY topic) t) r
    LEFT JOIN (SELECT due_at, seq FROM batch ORDER BY due_at DESC, seq DESC LIMIT 1) l ON true;
END $$;
CREATE FUNCTION tailrace.reorder_events(published integer) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
  last_own  bigint := currval('"tailrace".outbox_seq');
  first_own bigint := last_own;
  own_xid   xid := pg_current_xact_id()::xid; -- which spares most rows the call
  late      bigint;
  renewed   bigint;
BEGIN
  -- At a higher level the write to the row has failed instead, and a read here could fail others.
  IF current_setting('transaction_isolation') NOT LIKE 'read %' THEN
    RETURN;
  END IF;
  IF published > 1 THEN
    SELECT min(seq) INTO first_own FROM (
      SELECT seq FROM "tailrace".outbox_events WHERE seq <= last_own AND (xmin = own_xid OR "tailrace".is_own_row(xmin, created_at))
        AND adopted_row IS NULL -- the caller has not counted what an adopted table's trigger stored
      ORDER BY seq DESC LIMIT published) own;
  END IF;
  FOR late IN
    SELECT unnest(array_agg(seq ORDER BY seq) FILTER (WHERE own)) FROM (
      SELECT seq, topic, aggregate_id, seq <= last_own AND (xmin = own_xid OR "tailrace".is_own_row(xmin, created_at)) AS own
      FROM "tailrace".outbox_events WHERE seq >= first_own AND aggregate_id IS NOT NULL OFFSET 0) later
    GROUP BY topic, aggregate_id HAVING min(seq) FILTER (WHERE own) < max(seq) FILTER (WHERE NOT own)
  LOOP
    -- Resend and trace go by the time.
    UPDATE "tailrace".outbox_events SET seq = DEFAULT, created_at = DEFAULT WHERE seq = late RETURNING seq INTO renewed;
    -- An adopted row's event can be FAILED from the start.
    UPDATE "tailrace".outbox_failures SET seq = renewed WHERE seq = late;
  END LOOP;
END $$;
CREATE FUNCTION tailrace.repair_sequences() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '200ms'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
DECLARE
  -- More than can have been handed out since the lease was written.
  margin  constant bigint := 100000000;
  issued  bigint := coalesce(pg_sequence_last_value('"tailrace".outbox_seq'), 0);
  highest bigint := greatest(OLD.last_seq, (SELECT max(seq) FROM "tailrace".outbox_events WHERE seq > issued));
  cut_at  timestamptz;
BEGIN
  -- Read again, since events may have been published meanwhile.
  SELECT last_value - (NOT is_called)::integer INTO NEW.last_seq FROM "tailrace".outbox_seq;
  IF NEW.last_seq >= highest THEN
    RETURN NEW;
  END IF;
  BEGIN
    LOCK TABLE "tailrace".outbox_events IN EXCLUSIVE MODE;
  EXCEPTION WHEN lock_not_available THEN
    RAISE lock_not_available USING MESSAGE =
      'tailrace: outbox_seq has gone back, and cannot be put right until the open transactions that have published end';
  END;
  SELECT last_value INTO issued FROM "tailrace".outbox_seq;
  SELECT coalesce(max(created_at), '-infinity') INTO cut_at FROM "tailrace".outbox_events WHERE seq > issued;
  -- Those that were published since it went back take numbers after all the others.
  WITH renumbered AS (
    UPDATE "tailrace".outbox_events SET seq = seq + highest + margin WHERE seq <= issued AND created_at > cut_at RETURNING seq)
  UPDATE "tailrace".outbox_failures f SET seq = r.seq FROM renumbered r WHERE f.seq = r.seq - highest - margin;
  NEW.last_seq := setval('"tailrace".outbox_seq', issued + highest + margin);
  NEW.rewinds := NEW.rewinds + 1;
  -- Whatever missed that sequence has missed these.
  PERFORM setval('"tailrace".inbox_seq', max(seq) + margin) FROM "tailrace".inbox WHERE resolved_at IS NULL
    HAVING max(seq) > (SELECT last_value FROM "tailrace".inbox_seq);
  PERFORM setval('"tailrace".audit_id_seq', max(id)) FROM "tailrace".audit
    HAVING max(id) >= (SELECT last_value FROM "tailrace".audit_id_seq);
  RETURN NEW;
END $$;
CREATE FUNCTION tailrace.schedule(name text, due timestamp with time zone, topic text, aggregate_type text, aggregate_id text, event_type text, payload jsonb, headers jsonb DEFAULT NULL::jsonb, id text DEFAULT NULL::text) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
  bytes        bytea := convert_to(payload::text, 'UTF8');
  content_type text := CASE WHEN payload IS NOT NULL THEN 'application/json' END;
  own          jsonb := "tailrace".check_event(topic, aggregate_type, aggregate_id, event_type, bytes, content_type, headers);
  new_id       text := "tailrace".event_id(id);
BEGIN
  IF name IS NOT NULL THEN
    PERFORM "tailrace".check_schedule_name(name);
  END IF;
  IF due IS NULL OR due < '2000-01-01 00:00Z' THEN
    RAISE invalid_parameter_value USING MESSAGE = 'tailrace: the due time is unset, or before the year 2000: check its value and its unit';
  ELSIF due > clock_timestamp() + interval '876600 hours' THEN
    RAISE invalid_parameter_value USING MESSAGE = 'tailrace: the due time is over 100 years away: check its value and its unit';
  END IF;
  PERFORM "tailrace".store_scheduled(name, due, NULL, new_id, topic, nullif(aggregate_type, ''), aggregate_id, nullif(event_type, ''), NULL,
    content_type, nullif(headers ->> 'correlation_id', ''), nullif(headers ->> 'causation_id', ''), nullif(headers ->> 'traceparent', ''), own, bytes);
  RETURN new_id;
END $$;
CREATE FUNCTION tailrace.seek_lock(handler integer) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$ SELECT hashtextextended('tailrace seek "tailrace"', handler) $$;
CREATE FUNCTION tailrace.server_era() RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
  RETURN (
    SELECT hashtextextended(token::text || pg_relation_filepath(tableoid) || (date_part('epoch', pg_postmaster_start_time()) * 1e6)::bigint::text, 0)
    FROM "tailrace".era WHERE one);
END $$;
CREATE FUNCTION tailrace.slot_reads(slot text) RETURNS bigint
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
  IF current_setting('server_version_num')::integer < 150000 THEN
    PERFORM pg_sleep(0.5); -- the age that the statistics collector lets its figures reach
  END IF;
  PERFORM pg_stat_clear_snapshot();
  RETURN (SELECT total_txns FROM pg_stat_replication_slots WHERE slot_name = slot);
END $$;
CREATE FUNCTION tailrace.store_scheduled(name text, due timestamp with time zone, delay bigint, id text, topic text, aggregate_type text, aggregate_id text, event_type text, source text, content_type text, correlation_id text, causation_id text, traceparent text, headers jsonb, payload bytea) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
  clock timestamptz := clock_timestamp();
BEGIN
  IF current_setting('tailrace.rebuilding', true) = 'on' THEN
    RETURN;
  END IF;
  INSERT INTO "tailrace".scheduled_events VALUES (
    greatest(clock, due, clock + delay * interval '1 microsecond'), DEFAULT, clock, coalesce(name, 'unnamed/' || "tailrace".new_event_id()),
    id, topic, aggregate_type, aggregate_id, event_type, coalesce(source, "tailrace".default_service()),
    content_type, correlation_id, causation_id, traceparent, headers, payload)
  ON CONFLICT ON CONSTRAINT scheduled_events_pkey DO UPDATE SET
    due_at = excluded.due_at, seq = excluded.seq, created_at = excluded.created_at, id = excluded.id, topic = excluded.topic,
    aggregate_type = excluded.aggregate_type, aggregate_id = excluded.aggregate_id, event_type = excluded.event_type,
    source = excluded.source, content_type = excluded.content_type, correlation_id = excluded.correlation_id,
    causation_id = excluded.causation_id, traceparent = excluded.traceparent, headers = excluded.headers, payload = excluded.payload;
END $$;
CREATE FUNCTION tailrace.to_micros(moment timestamp with time zone) RETURNS bigint
    LANGUAGE sql STABLE
    RETURN ((EXTRACT(epoch FROM moment) * (1000000)::numeric))::bigint;
CREATE FUNCTION tailrace.unschedule(name text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
  PERFORM "tailrace".check_schedule_name(name);
  IF current_setting('tailrace.rebuilding', true) = 'on' THEN
    RETURN false;
  END IF;
  -- A delete that waits for another's cancel does not see what that one then schedules.
  LOOP
    DELETE FROM "tailrace".scheduled_events s WHERE s.name = unschedule.name;
    IF FOUND THEN
      RETURN true;
    END IF;
    EXIT WHEN NOT EXISTS (SELECT FROM "tailrace".scheduled_events s WHERE s.name = unschedule.name);
  END LOOP;
  IF current_setting('transaction_isolation') LIKE 'read %' THEN
    RETURN false;
  END IF;
  -- This snapshot cannot see an event that was scheduled since. An insert can, and is a
  -- serialization failure then, so false never leaves an event waiting.
  INSERT INTO "tailrace".scheduled_events (name, due_at, seq, created_at, id, topic, source)
  VALUES (name, 'infinity', 0, now(), '', '', '') ON CONFLICT DO NOTHING;
  DELETE FROM "tailrace".scheduled_events s WHERE s.name = unschedule.name;
  RETURN false;
END $$;
CREATE FUNCTION tailrace.with_headers(e tailrace.adoption_queue, headers jsonb) RETURNS tailrace.adoption_queue
    LANGUAGE plpgsql IMMUTABLE
    AS $$
BEGIN
  e.headers := NULL;
  IF headers IS NULL OR headers IN ('null', '{}') THEN
    RETURN e;
  END IF;
  SELECT jsonb_object_agg(key, value) FILTER (WHERE key NOT IN ('', 'correlation_id', 'causation_id', 'traceparent')
      AND lower(key) NOT IN ('_watermill_message_uuid', 'content-type', 'ce_id', 'ce_type', 'ce_source',
        'ce_specversion', 'ce_time', 'ce_aggregatetype', 'ce_sequence', 'tailrace_headers')),
    coalesce(min(value) FILTER (WHERE lower(key) = 'content-type'), e.content_type),
    CASE WHEN count(*) > 1000 OR sum(octet_length(key) + octet_length(value)) > 32768 THEN 'there are over 1000 headers, or 32768 bytes of them'
      WHEN bool_or(key IN ('correlation_id', 'causation_id', 'traceparent') AND octet_length(value) > 255) THEN 'a tracing header is over 255 bytes' END
  INTO e.headers, e.content_type, e.error FROM jsonb_each_text(headers) WHERE value IS NOT NULL;
  e.event_type := coalesce(e.event_type, nullif(headers ->> 'ce_type', ''));
  e.aggregate_type := coalesce(e.aggregate_type, nullif(headers ->> 'ce_aggregatetype', ''));
  e.correlation_id := nullif(left(headers ->> 'correlation_id', 255), '');
  e.causation_id := nullif(left(headers ->> 'causation_id', 255), '');
  e.traceparent := nullif(left(headers ->> 'traceparent', 255), '');
  RETURN e;
END $$;
CREATE TABLE tailrace.adoption_batches (
    adoption text NOT NULL,
    "position" bigint NOT NULL,
    keys jsonb NOT NULL
);
COMMENT ON TABLE tailrace.adoption_batches IS 'Private to Tailrace: the unsent rows that a takeover has yet to mark.';
CREATE TABLE tailrace.announced_routes (
    handler_id integer NOT NULL,
    topic text NOT NULL COLLATE pg_catalog."C",
    event_type text NOT NULL COLLATE pg_catalog."C",
    inbox_id integer NOT NULL,
    written_in xid8 DEFAULT pg_current_xact_id() NOT NULL
);
ALTER TABLE ONLY tailrace.announced_routes REPLICA IDENTITY FULL;
COMMENT ON TABLE tailrace.announced_routes IS 'Private to Tailrace: the routes of a version that has yet to register.';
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
CREATE TABLE tailrace.change_parts (
    change_id uuid NOT NULL,
    part integer NOT NULL,
    audit_id bigint,
    detail jsonb NOT NULL
);
COMMENT ON TABLE tailrace.change_parts IS 'Private to Tailrace: the transactions of operators'' changes.';
CREATE TABLE tailrace.debezium (
    only_row boolean DEFAULT true NOT NULL,
    slot text NOT NULL,
    publication text NOT NULL,
    lost boolean DEFAULT false NOT NULL,
    seen_slot text,
    seen_lsn pg_lsn,
    seen_pid integer,
    seen_reads bigint,
    CONSTRAINT debezium_only_row_check CHECK (only_row)
);
COMMENT ON TABLE tailrace.debezium IS 'Private to Tailrace: the slot that Debezium is enabled on.';
CREATE TABLE tailrace.debezium_past_slots (
    slot text NOT NULL,
    ended_at pg_lsn
);
COMMENT ON TABLE tailrace.debezium_past_slots IS 'Private to Tailrace: the slots that Debezium was once enabled on.';
CREATE TABLE tailrace.outbox_events (
    seq bigint NOT NULL,
    created_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    aggregate_type text COLLATE pg_catalog."C",
    aggregate_id text COLLATE pg_catalog."C",
    event_type text COLLATE pg_catalog."C",
    source text DEFAULT 'postgres-5ff03d35'::text NOT NULL,
    content_type text,
    correlation_id text COLLATE pg_catalog."C",
    causation_id text COLLATE pg_catalog."C",
    traceparent text,
    headers jsonb,
    payload bytea,
    attempts integer,
    adopted_row jsonb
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
        CASE
            WHEN (d.lost OR COALESCE((s.wal_status = 'lost'::text), true)) THEN false
            WHEN (NOT (EXISTS ( SELECT
               FROM tailrace.debezium_publication
              WHERE (debezium_publication.revision = d.publication)))) THEN false
            WHEN ((d.seen_slot IS DISTINCT FROM d.slot) OR (s.restart_lsn < d.seen_lsn) OR (s.active_pid = d.seen_pid)) THEN true
            WHEN (d.seen_reads >= 100) THEN ((tailrace.slot_reads(d.slot) > d.seen_reads) IS TRUE)
            ELSE false
        END AS whole,
    s.active_pid
   FROM (tailrace.debezium d
     LEFT JOIN pg_replication_slots s ON (((s.slot_name = d.slot) AND (s.database = current_database()))));
CREATE UNLOGGED TABLE tailrace.era (
    one boolean DEFAULT true NOT NULL,
    token uuid DEFAULT gen_random_uuid() NOT NULL,
    CONSTRAINT era_one_check CHECK (one)
);
COMMENT ON TABLE tailrace.era IS 'Private to Tailrace: shows a consumer that commits may have been lost.';
CREATE TABLE tailrace.outbox_failures (
    seq bigint NOT NULL,
    failed_at timestamp with time zone DEFAULT now() NOT NULL,
    topic text NOT NULL COLLATE pg_catalog."C",
    aggregate_id text COLLATE pg_catalog."C",
    error text NOT NULL,
    malformed boolean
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
CREATE TABLE tailrace.scheduled_events (
    due_at timestamp with time zone NOT NULL,
    seq bigint NOT NULL,
    created_at timestamp with time zone NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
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
    payload bytea
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='50000', vacuum_truncate='false');
COMMENT ON TABLE tailrace.scheduled_events IS 'Private to Tailrace: events that wait for their time. Read the view events.';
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
    NULL::timestamp with time zone AS published_at,
    NULL::timestamp with time zone AS due_at,
    (NULL::text COLLATE "C") AS name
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
        END AS published_at,
    NULL::timestamp with time zone AS due_at,
    NULL::text AS name
   FROM tailrace.outbox_history
UNION ALL
 SELECT scheduled_events.id,
    scheduled_events.topic,
    scheduled_events.aggregate_type,
    scheduled_events.aggregate_id,
    scheduled_events.event_type,
    scheduled_events.payload,
    'SCHEDULED'::text AS status,
    scheduled_events.created_at,
    NULL::timestamp with time zone AS published_at,
    scheduled_events.due_at,
    scheduled_events.name
   FROM tailrace.scheduled_events;
COMMENT ON VIEW tailrace.events IS 'Unsent events, and those in history. It may gain columns and statuses.';
CREATE TABLE tailrace.gaps (
    handler_id integer NOT NULL,
    topic text NOT NULL COLLATE pg_catalog."C",
    partition integer NOT NULL,
    topic_id text NOT NULL,
    cause text NOT NULL,
    from_offset bigint NOT NULL,
    to_offset bigint NOT NULL,
    found_at timestamp with time zone DEFAULT now() NOT NULL,
    accepted_at timestamp with time zone,
    CONSTRAINT gaps_cause_check CHECK ((cause = ANY ('{expired,truncated,replaced}'::text[])))
);
COMMENT ON TABLE tailrace.gaps IS 'Private to Tailrace: records that Kafka lost before a handler read them.';
CREATE TABLE tailrace.handler_controls (
    handler_id integer NOT NULL,
    paused_at timestamp with time zone,
    paused_until timestamp with time zone,
    paused_by text,
    pause_reason text,
    throttled_at timestamp with time zone,
    throttled_until timestamp with time zone,
    throttle_error text,
    breaker_since timestamp with time zone,
    breaker_until timestamp with time zone,
    breaker_error text,
    next_start_at timestamp with time zone
)
WITH (fillfactor='20');
COMMENT ON TABLE tailrace.handler_controls IS 'Private to Tailrace: pauses, breakers and rate limits.';
CREATE TABLE tailrace.handler_generations (
    handler_id integer NOT NULL,
    generation bigint DEFAULT 0 NOT NULL,
    rebuilt_at timestamp with time zone
);
COMMENT ON TABLE tailrace.handler_generations IS 'Private to Tailrace: how often each handler was moved.';
CREATE TABLE tailrace.handler_instances (
    handler_id integer NOT NULL,
    inbox_id integer NOT NULL,
    instance text NOT NULL,
    started_at timestamp with time zone DEFAULT now() NOT NULL,
    seen_at timestamp with time zone DEFAULT now() NOT NULL,
    stopped boolean NOT NULL,
    report jsonb NOT NULL
)
WITH (fillfactor='20');
COMMENT ON TABLE tailrace.handler_instances IS 'Private to Tailrace: the processes that run each handler.';
CREATE TABLE tailrace.handler_names (
    name text NOT NULL COLLATE pg_catalog."C",
    handler_id integer NOT NULL,
    services text[] DEFAULT '{}'::text[] NOT NULL
);
COMMENT ON TABLE tailrace.handler_names IS 'Private to Tailrace: every name that a handler has had.';
CREATE TABLE tailrace.handler_routes (
    handler_id integer NOT NULL,
    topic text NOT NULL COLLATE pg_catalog."C",
    event_type text NOT NULL COLLATE pg_catalog."C",
    inbox_id integer NOT NULL,
    state text NOT NULL,
    version integer NOT NULL,
    CONSTRAINT handler_routes_state_check CHECK ((state = ANY ('{current,absent,dropped}'::text[])))
);
COMMENT ON TABLE tailrace.handler_routes IS 'Private to Tailrace: the routes that any version of a handler has had.';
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
    own_keys_from timestamp with time zone,
    CONSTRAINT handlers_id_check CHECK ((id > 0))
);
COMMENT ON TABLE tailrace.handlers IS 'Private to Tailrace: the handlers that have run.';
CREATE TABLE tailrace.history_days (
    day date NOT NULL,
    revision bigint DEFAULT 0 NOT NULL,
    archive_begun_at timestamp with time zone,
    archived_revision bigint,
    emptied boolean DEFAULT false NOT NULL,
    CONSTRAINT history_days_check CHECK ((archived_revision <= revision))
);
COMMENT ON TABLE tailrace.history_days IS 'Private to Tailrace: erasures from history, and its archives.';
CREATE TABLE tailrace.housekeeping (
    only_row boolean DEFAULT true NOT NULL,
    holder text,
    expires_at timestamp with time zone,
    archiving boolean DEFAULT false NOT NULL,
    failing_since timestamp with time zone,
    failure text,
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
    hold bigint,
    publish_topic text,
    aggregate_type text,
    applied_key text COLLATE pg_catalog."C",
    own_key boolean,
    fingerprint bigint,
    event_type text,
    CONSTRAINT inbox_state CHECK (
CASE
    WHEN (resolved_at IS NULL) THEN (state = ANY ('{parked,dead}'::text[]))
    ELSE (state = ANY ('{applied,discarded}'::text[]))
END)
);
COMMENT ON TABLE tailrace.inbox IS 'Private to Tailrace: applied, parked, dead and discarded messages.';
CREATE TABLE tailrace.inbox_horizons (
    handler_id integer NOT NULL,
    expired_until timestamp with time zone NOT NULL
);
COMMENT ON TABLE tailrace.inbox_horizons IS 'Private to Tailrace: how far back each handler remembers.';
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
ALTER SEQUENCE tailrace.inbox_seq OWNED BY tailrace.inbox.seq;
CREATE TABLE tailrace.lease (
    only_row boolean DEFAULT true NOT NULL,
    fence bigint DEFAULT 0 NOT NULL,
    holder text,
    acquired_at timestamp with time zone,
    expires_at timestamp with time zone,
    report jsonb DEFAULT '{}'::jsonb NOT NULL,
    rewinds bigint DEFAULT 0 NOT NULL,
    last_seq bigint DEFAULT 0 NOT NULL,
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
CREATE TABLE tailrace.outbox_history_rest (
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
ALTER TABLE ONLY tailrace.outbox_history_rest ALTER COLUMN payload SET STORAGE EXTERNAL;
CREATE SEQUENCE tailrace.outbox_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE tailrace.outbox_seq OWNED BY tailrace.outbox_events.seq;
CREATE TABLE tailrace.positions (
    handler_id integer NOT NULL,
    topic text NOT NULL COLLATE pg_catalog."C",
    partition integer NOT NULL,
    topic_id text NOT NULL,
    leader_epoch integer NOT NULL,
    next_offset bigint NOT NULL,
    saved_at timestamp with time zone,
    generation bigint DEFAULT 0 NOT NULL,
    rebuild_until bigint DEFAULT 0 NOT NULL,
    quiet_until bigint DEFAULT 0 NOT NULL
);
COMMENT ON TABLE tailrace.positions IS 'Private to Tailrace: where each handler is in each partition.';
CREATE TABLE tailrace.producers (
    cluster text NOT NULL COLLATE pg_catalog."C",
    producer_id bigint NOT NULL,
    epoch integer NOT NULL
);
COMMENT ON TABLE tailrace.producers IS 'Private to Tailrace: the forwarders'' producer id.';
CREATE TABLE tailrace.quiet_records (
    handler_id integer NOT NULL,
    topic text NOT NULL COLLATE pg_catalog."C",
    partition integer NOT NULL,
    broker_offset bigint NOT NULL
);
COMMENT ON TABLE tailrace.quiet_records IS 'Private to Tailrace: records whose events a rebuild must not publish.';
CREATE TABLE tailrace.retention (
    setting text NOT NULL,
    value bigint NOT NULL,
    asked_at timestamp with time zone,
    CONSTRAINT retention_setting_check CHECK ((setting = ANY (ARRAY['history'::text, 'inbox'::text, 'omit_payloads'::text]))),
    CONSTRAINT retention_value_check CHECK ((value >= 0))
);
COMMENT ON TABLE tailrace.retention IS 'Private to Tailrace: how long history and the inbox are kept.';
CREATE TABLE tailrace.sagas (
    handler_id integer NOT NULL,
    started_at timestamp with time zone,
    closed_at timestamp with time zone,
    lane bigint,
    id text NOT NULL COLLATE pg_catalog."C",
    aggregate_type text,
    other_keys text[] COLLATE pg_catalog."C",
    data json,
    deadlines jsonb,
    steps jsonb DEFAULT '[]'::jsonb NOT NULL,
    step_count bigint DEFAULT 0 NOT NULL
);
COMMENT ON TABLE tailrace.sagas IS 'Private to Tailrace: the state of sagas.';
ALTER TABLE tailrace.scheduled_events ALTER COLUMN seq ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME tailrace.scheduled_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE tailrace.service_versions (
    service text NOT NULL,
    fingerprint bytea NOT NULL,
    number integer NOT NULL
);
COMMENT ON TABLE tailrace.service_versions IS 'Private to Tailrace: the sets of routes that each service has run with.';
CREATE TABLE tailrace.skipped_types (
    handler_id integer NOT NULL,
    topic text NOT NULL COLLATE pg_catalog."C",
    event_type text NOT NULL COLLATE pg_catalog."C",
    messages bigint NOT NULL,
    last_at timestamp with time zone DEFAULT now() NOT NULL
);
COMMENT ON TABLE tailrace.skipped_types IS 'Private to Tailrace: the messages that handlers had no route for.';
CREATE TABLE tailrace.topics (
    topic text NOT NULL COLLATE pg_catalog."C",
    topic_id text NOT NULL,
    partitions integer NOT NULL,
    boundary text DEFAULT ''::text NOT NULL,
    compacted boolean DEFAULT false NOT NULL,
    moved_offsets bigint[] DEFAULT '{}'::bigint[] NOT NULL,
    grown_to integer,
    grown_at timestamp with time zone,
    waiting_for text,
    forced boolean DEFAULT false NOT NULL
)
WITH (fillfactor='50');
COMMENT ON TABLE tailrace.topics IS 'Private to Tailrace: where keys are placed, and how far history has come.';
ALTER TABLE ONLY tailrace.outbox_history ATTACH PARTITION tailrace.outbox_history_20250101 FOR VALUES FROM ('2025-01-01 00:00:00+00') TO ('2025-01-02 00:00:00+00');
ALTER TABLE ONLY tailrace.outbox_history ATTACH PARTITION tailrace.outbox_history_rest DEFAULT;
ALTER TABLE ONLY tailrace.outbox_events ALTER COLUMN seq SET DEFAULT 
CASE
    WHEN (pg_current_xact_id() IS NOT NULL) THEN nextval('tailrace.outbox_seq'::regclass)
    ELSE NULL::bigint
END;
INSERT INTO tailrace.audit OVERRIDING SYSTEM VALUE VALUES (1, '2025-01-01 11:59:59.801837+00', 'on-call', 'postgres', 'pause', 'handler="voyages"', 'not wanted', 1, NULL);
INSERT INTO tailrace.audit OVERRIDING SYSTEM VALUE VALUES (2, '2025-01-01 11:59:59.970416+00', 'on-call', 'postgres', 'discard', 'key="discarded-event"', 'not wanted', 1, '{01a2cb4c-6510-706c-98a8-aadf9ff4c99d}');
INSERT INTO tailrace.audit OVERRIDING SYSTEM VALUE VALUES (3, '2025-01-01 11:59:59.978312+00', 'on-call', 'postgres', 'discard', 'key="discarded-message"', 'not wanted', 1, '{01a2cb4c-650f-7bc8-b158-a757fe7acd34}');
INSERT INTO tailrace.change_parts VALUES ('f2651c8d-b664-4ace-8c3d-811884b0713b', 0, 1, '{"last": true, "action": "pause", "digest": "08bde36a98173c3d", "events": 0, "groups": [], "changed": 1, "matched": 1, "messages": 0, "handler_id": 658276456}');
INSERT INTO tailrace.change_parts VALUES ('a4bc425c-11a1-4c5f-ae37-60b84138ac47', 0, 2, '{"last": true, "action": "discard", "digest": "dee34de7a00bd90d", "events": 1, "groups": [{"id": "043d5e071a", "count": 1, "error": "", "state": "failed", "topic": "steps", "last_at": "2026-12-31T08:51:51.249847Z", "pattern": "kafka server: Message was too large, server rejected it to avoid allocation error: raise the topic''s max.message.bytes and replay the event, or discard it (the broker says \"The message is too large.\")", "first_at": "2026-12-31T08:51:51.249847Z"}], "changed": 1, "matched": 1, "messages": 0, "handler_id": 0}');
INSERT INTO tailrace.change_parts VALUES ('7cfa5555-add8-45f4-bf87-f12237f59c45', 0, 3, '{"last": true, "action": "discard", "digest": "d3aef2ae455cf989", "events": 0, "groups": [{"id": "debdd6737a", "count": 1, "error": "", "state": "dead", "topic": "steps", "handler": "walker", "last_at": "2026-12-31T08:51:51.259998Z", "pattern": "permanent: no stock", "first_at": "2026-12-31T08:51:51.259998Z"}], "changed": 1, "matched": 1, "messages": 1, "handler_id": 1487936292}');
INSERT INTO tailrace.era VALUES (true, '5e592a53-9c03-4570-a3e7-2483e829818e');
INSERT INTO tailrace.handler_controls VALUES (658276456, '2025-01-01 11:59:59.801837+00', NULL, 'on-call', 'not wanted', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO tailrace.handler_generations VALUES (658276456, 0, NULL);
INSERT INTO tailrace.handler_generations VALUES (1487936292, 0, NULL);
INSERT INTO tailrace.handler_instances VALUES (658276456, 658276456, 'vm pid 2526 (eaa61dd1)', '2025-01-01 11:59:58.618117+00', '2025-01-01 11:59:59.791049+00', true, '{"idle": 0, "stuck": 0, "failed": 0, "applied": 0.3333333333333333, "slowest": 30, "own_broker": false, "partitions": 11, "rate_limit": 0, "unfinished": 0, "cap_waiters": 0}');
INSERT INTO tailrace.handler_instances VALUES (1487936292, 1487936292, 'vm pid 2526 (b418df18)', '2025-01-01 11:59:59.826834+00', '2025-01-01 11:59:59.958166+00', true, '{"idle": 0, "stuck": 0, "failed": 1, "applied": 0.3333333333333333, "slowest": 30, "own_broker": false, "partitions": 1, "rate_limit": 0, "unfinished": 0, "cap_waiters": 0}');
INSERT INTO tailrace.handler_names VALUES ('voyages', 658276456, '{voyages}');
INSERT INTO tailrace.handler_names VALUES ('walker', 1487936292, '{postgres-5ff03d35}');
INSERT INTO tailrace.handler_names VALUES ('billing', 211142636, '{tailrace.claim}');
INSERT INTO tailrace.handler_routes VALUES (658276456, 'voyages', 'Departed', 658276456, 'current', 1);
INSERT INTO tailrace.handler_routes VALUES (658276456, 'voyages', 'Docked', 658276456, 'current', 1);
INSERT INTO tailrace.handler_routes VALUES (658276456, 'voyages.voyages.deadlines', 'overdue', 658276456, 'current', 1);
INSERT INTO tailrace.handler_routes VALUES (1487936292, 'steps', 'Step', 1487936292, 'current', 2);
INSERT INTO tailrace.handler_topics VALUES (658276456, 'voyages', '{Departed,Docked}', NULL, NULL, false);
INSERT INTO tailrace.handler_topics VALUES (658276456, 'voyages.voyages.deadlines', '{overdue}', NULL, NULL, false);
INSERT INTO tailrace.handler_topics VALUES (1487936292, 'steps', '{Step}', NULL, NULL, false);
INSERT INTO tailrace.handlers VALUES (658276456, 'voyages', 'voyages.voyages', '2025-01-01 11:59:58.594461+00', NULL, '1968-01-03 03:08:08.622822+00');
INSERT INTO tailrace.handlers VALUES (1487936292, 'walker', 'postgres-5ff03d35.walker', '2025-01-01 11:59:59.806212+00', NULL, '1968-01-03 03:08:08.622822+00');
INSERT INTO tailrace.handlers VALUES (211142636, 'billing', NULL, '2025-01-01 11:59:59.983719+00', NULL, NULL);
INSERT INTO tailrace.housekeeping VALUES (true, NULL, NULL, false, NULL, NULL);
INSERT INTO tailrace.inbox VALUES (658276456, '2025-01-01 11:59:59.738362+00', '01a2cb4c-604b-7877-9bfe-fbe4243f8acc', 'applied', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'voyages', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'ship', 'ferry', NULL, 2827276345592826363, 'Departed');
INSERT INTO tailrace.inbox VALUES (211142636, '2025-01-01 11:59:59.983719+00', 'm-1', 'applied', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO tailrace.inbox VALUES (1487936292, '2025-01-01 11:59:59.873012+00', '01a2cb4c-650d-7b2f-b1ad-9a5a4812d554', 'applied', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'steps', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'walk', 'applied', NULL, -5235049403163067587, 'Step');
INSERT INTO tailrace.inbox VALUES (1487936292, NULL, '01a2cb4c-6510-7b6e-8a31-fd9e337ba72e', 'dead', 2, -7604657208843095581, '2025-01-01 11:59:59.89132+00', NULL, 1, NULL, NULL, '[{"at": "2026-12-31T08:51:51.268465178Z", "error": "permanent: no stock"}]', 'steps', 0, 2, '\x64656164', '\x30316132636234632d363531302d376236652d386133312d666439653333376261373265', '{"name": "Step", "ce_id": "01a2cb4c-6510-7b6e-8a31-fd9e337ba72e", "ce_time": "2026-12-31T08:51:51.184911Z", "ce_type": "Step", "ce_source": "postgres-5ff03d35", "ce_sequence": "00000000000000000007", "content-type": "application/json", "ce_specversion": "1.0", "correlation_id": "01a2cb4c-6510-7b6e-8a31-fd9e337ba72e", "ce_aggregatetype": "walk"}', '\x7b224b6579223a2264656164222c224e223a307d', NULL, NULL, NULL, NULL, false, -5235049691090245317, 'Step');
INSERT INTO tailrace.inbox VALUES (1487936292, NULL, '01a2cb4c-6510-7ef0-a0a2-e6c3e9b3c89f', 'parked', 3, -7604657208843095581, '2025-01-01 11:59:59.897485+00', NULL, 0, NULL, NULL, NULL, 'steps', 0, 3, '\x64656164', '\x30316132636234632d363531302d376566302d613061322d653663336539623363383966', '{"name": "Step", "ce_id": "01a2cb4c-6510-7ef0-a0a2-e6c3e9b3c89f", "ce_time": "2026-12-31T08:51:51.185186Z", "ce_type": "Step", "ce_source": "postgres-5ff03d35", "ce_sequence": "00000000000000000008", "content-type": "application/json", "ce_specversion": "1.0", "correlation_id": "01a2cb4c-6510-7ef0-a0a2-e6c3e9b3c89f", "ce_aggregatetype": "walk"}', '\x7b224b6579223a2264656164222c224e223a317d', NULL, NULL, NULL, NULL, false, -5235049349529954039, 'Step');
INSERT INTO tailrace.inbox VALUES (1487936292, NULL, '01a2cb4c-6511-739a-8937-8d8dd4c08c1d', 'parked', 4, 7948428965999733133, '2025-01-01 11:59:59.907079+00', '2025-01-01 12:59:59.907079+00', 1, NULL, NULL, '[{"at": "2026-12-31T08:51:51.284226609Z", "error": "the provider is down"}]', 'steps', 0, 4, '\x7061726b6564', '\x30316132636234632d363531312d373339612d383933372d386438646434633038633164', '{"name": "Step", "ce_id": "01a2cb4c-6511-739a-8937-8d8dd4c08c1d", "ce_time": "2026-12-31T08:51:51.185391Z", "ce_type": "Step", "ce_source": "postgres-5ff03d35", "ce_sequence": "00000000000000000009", "content-type": "application/json", "ce_specversion": "1.0", "correlation_id": "01a2cb4c-6511-739a-8937-8d8dd4c08c1d", "ce_aggregatetype": "walk"}', '\x7b224b6579223a227061726b6564222c224e223a307d', NULL, NULL, NULL, NULL, false, -5235049624111777985, 'Step');
INSERT INTO tailrace.inbox VALUES (1487936292, NULL, '01a2cb4c-6511-781c-904c-bb5a44adf36e', 'parked', 5, 7948428965999733133, '2025-01-01 11:59:59.919146+00', NULL, 0, NULL, NULL, NULL, 'steps', 0, 5, '\x7061726b6564', '\x30316132636234632d363531312d373831632d393034632d626235613434616466333665', '{"name": "Step", "ce_id": "01a2cb4c-6511-781c-904c-bb5a44adf36e", "ce_time": "2026-12-31T08:51:51.185700Z", "ce_type": "Step", "ce_source": "postgres-5ff03d35", "ce_sequence": "00000000000000000010", "content-type": "application/json", "ce_specversion": "1.0", "correlation_id": "01a2cb4c-6511-781c-904c-bb5a44adf36e", "ce_aggregatetype": "walk"}', '\x7b224b6579223a227061726b6564222c224e223a317d', NULL, NULL, NULL, NULL, false, -5235048761126167721, 'Step');
INSERT INTO tailrace.inbox VALUES (1487936292, '2025-01-01 11:59:59.978312+00', '01a2cb4c-650f-7bc8-b158-a757fe7acd34', 'discarded', 1, -1228822453256122433, '2025-01-01 11:59:59.88285+00', '2025-01-01 11:59:59.978312+00', 1, NULL, NULL, '[{"at": "2026-12-31T08:51:51.259997644Z", "error": "permanent: no stock"}]', 'steps', 0, 1, '\x6469736361726465642d6d657373616765', '\x30316132636234632d363530662d376263382d623135382d613735376665376163643334', '{"name": "Step", "ce_id": "01a2cb4c-650f-7bc8-b158-a757fe7acd34", "ce_time": "2026-12-31T08:51:51.183961Z", "ce_type": "Step", "ce_source": "postgres-5ff03d35", "ce_sequence": "00000000000000000003", "content-type": "application/json", "ce_specversion": "1.0", "correlation_id": "01a2cb4c-650f-7bc8-b158-a757fe7acd34", "ce_aggregatetype": "walk"}', '\x7b224b6579223a226469736361726465642d6d657373616765222c224e223a307d', NULL, NULL, NULL, NULL, false, -5235049389597366293, 'Step');
INSERT INTO tailrace.lease VALUES (true, 2, NULL, '2025-01-01 11:59:59.828654+00', NULL, '{"released_at": "2026-12-31T08:51:51.338589+00:00"}', 1, 12);
INSERT INTO tailrace.migrations VALUES (1, '001_initial', false, '2025-01-01 11:59:58.36826+00');
INSERT INTO tailrace.migrations VALUES (2, '002_second', false, '2025-01-01 11:59:58.36826+00');
INSERT INTO tailrace.outbox_events VALUES (6, '2025-01-01 11:59:59.807516+00', '01a2cb4c-6510-780b-99eb-81cdec389039', 'steps', 'walk', 'failed', 'Step', 'postgres-5ff03d35', 'application/json', NULL, NULL, NULL, NULL, '\x7b224b6579223a226661696c6564222c224e223a317d', NULL, NULL);
INSERT INTO tailrace.outbox_events VALUES (5, '2025-01-01 11:59:59.807282+00', '01a2cb4c-6510-7457-ad73-13ed439dbea4', 'steps', 'walk', 'failed', 'Step', 'postgres-5ff03d35', 'application/json', NULL, NULL, NULL, NULL, '\x7b224b6579223a226661696c6564222c224e223a302c22576569676874223a2278787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878227d', 1, NULL);
INSERT INTO tailrace.outbox_events VALUES (11, '2025-01-01 11:59:59.981652+00', '01a2cb4c-65be-7932-be93-cc098a711e34', 'steps', 'walk', 'unsent', 'Step', 'postgres-5ff03d35', 'application/json', NULL, NULL, NULL, NULL, '\x7b224b6579223a22756e73656e74222c224e223a307d', NULL, NULL);
INSERT INTO tailrace.outbox_events VALUES (12, '2025-01-01 11:59:59.983437+00', '01a2cb4c-65c1-70f0-b877-5c37aaf60b6a', 'steps', 'walk', 'unsent', 'Step', 'postgres-5ff03d35', 'application/json', NULL, NULL, NULL, '{"tenant": "t-1"}', '\x7b224e223a20312c20224b6579223a2022756e73656e74227d', NULL, NULL);
INSERT INTO tailrace.outbox_failures VALUES (5, '2025-01-01 11:59:59.872669+00', 'steps', 'failed', 'kafka server: Message was too large, server rejected it to avoid allocation error: raise the topic''s max.message.bytes and replay the event, or discard it (the broker says "The message is too large.")', NULL);
INSERT INTO tailrace.outbox_history_20250101 VALUES (1, '2025-01-01 11:59:58.587392+00', '2025-01-01 11:59:58.677818+00', 0, 0, false, '01a2cb4c-604b-7877-9bfe-fbe4243f8acc', 'voyages', 'ship', 'ferry', 'Departed', 'voyages', 'application/json', NULL, NULL, NULL, NULL, '\x7b2253686970223a226665727279222c22506f7274223a224b69656c227d', false, NULL);
INSERT INTO tailrace.outbox_history_20250101 VALUES (2, '2025-01-01 11:59:59.804818+00', '2025-01-01 11:59:59.90338+00', 0, 0, false, '01a2cb4c-650d-7b2f-b1ad-9a5a4812d554', 'steps', 'walk', 'applied', 'Step', 'postgres-5ff03d35', 'application/json', NULL, NULL, NULL, NULL, '\x7b224b6579223a226170706c696564222c224e223a307d', false, NULL);
INSERT INTO tailrace.outbox_history_20250101 VALUES (3, '2025-01-01 11:59:59.806783+00', '2025-01-01 11:59:59.90338+00', 1, 0, false, '01a2cb4c-650f-7bc8-b158-a757fe7acd34', 'steps', 'walk', 'discarded-message', 'Step', 'postgres-5ff03d35', 'application/json', NULL, NULL, NULL, NULL, '\x7b224b6579223a226469736361726465642d6d657373616765222c224e223a307d', false, NULL);
INSERT INTO tailrace.outbox_history_20250101 VALUES (7, '2025-01-01 11:59:59.807733+00', '2025-01-01 11:59:59.90338+00', 2, 0, false, '01a2cb4c-6510-7b6e-8a31-fd9e337ba72e', 'steps', 'walk', 'dead', 'Step', 'postgres-5ff03d35', 'application/json', NULL, NULL, NULL, NULL, '\x7b224b6579223a2264656164222c224e223a307d', false, NULL);
INSERT INTO tailrace.outbox_history_20250101 VALUES (8, '2025-01-01 11:59:59.808008+00', '2025-01-01 11:59:59.90338+00', 3, 0, false, '01a2cb4c-6510-7ef0-a0a2-e6c3e9b3c89f', 'steps', 'walk', 'dead', 'Step', 'postgres-5ff03d35', 'application/json', NULL, NULL, NULL, NULL, '\x7b224b6579223a2264656164222c224e223a317d', false, NULL);
INSERT INTO tailrace.outbox_history_20250101 VALUES (9, '2025-01-01 11:59:59.808213+00', '2025-01-01 11:59:59.90338+00', 4, 0, false, '01a2cb4c-6511-739a-8937-8d8dd4c08c1d', 'steps', 'walk', 'parked', 'Step', 'postgres-5ff03d35', 'application/json', NULL, NULL, NULL, NULL, '\x7b224b6579223a227061726b6564222c224e223a307d', false, NULL);
INSERT INTO tailrace.outbox_history_20250101 VALUES (10, '2025-01-01 11:59:59.808522+00', '2025-01-01 11:59:59.90338+00', 5, 0, false, '01a2cb4c-6511-781c-904c-bb5a44adf36e', 'steps', 'walk', 'parked', 'Step', 'postgres-5ff03d35', 'application/json', NULL, NULL, NULL, NULL, '\x7b224b6579223a227061726b6564222c224e223a317d', false, NULL);
INSERT INTO tailrace.outbox_history_20250101 VALUES (4, '2025-01-01 11:59:59.807044+00', '2025-01-01 11:59:59.970416+00', NULL, NULL, true, '01a2cb4c-6510-706c-98a8-aadf9ff4c99d', 'steps', 'walk', 'discarded-event', 'Step', 'postgres-5ff03d35', 'application/json', NULL, NULL, NULL, NULL, '\x7b224b6579223a226469736361726465642d6576656e74222c224e223a302c22576569676874223a2278787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878227d', false, 'kafka server: Message was too large, server rejected it to avoid allocation error: raise the topic''s max.message.bytes and replay the event, or discard it (the broker says "The message is too large.")');
INSERT INTO tailrace.positions VALUES (658276456, 'voyages.voyages.deadlines', 0, 'PQ2HuIZ2dPDHIKnK6-ocLw', -1, 0, '2025-01-01 11:59:59.629587+00', 0, 0, 0);
INSERT INTO tailrace.positions VALUES (658276456, 'voyages.voyages.deadlines', 1, 'PQ2HuIZ2dPDHIKnK6-ocLw', -1, 0, '2025-01-01 11:59:59.629587+00', 0, 0, 0);
INSERT INTO tailrace.positions VALUES (658276456, 'voyages.voyages.deadlines', 2, 'PQ2HuIZ2dPDHIKnK6-ocLw', -1, 0, '2025-01-01 11:59:59.629587+00', 0, 0, 0);
INSERT INTO tailrace.positions VALUES (658276456, 'voyages.voyages.deadlines', 3, 'PQ2HuIZ2dPDHIKnK6-ocLw', -1, 0, '2025-01-01 11:59:59.629587+00', 0, 0, 0);
INSERT INTO tailrace.positions VALUES (658276456, 'voyages.voyages.deadlines', 4, 'PQ2HuIZ2dPDHIKnK6-ocLw', -1, 0, '2025-01-01 11:59:59.629587+00', 0, 0, 0);
INSERT INTO tailrace.positions VALUES (658276456, 'voyages.voyages.deadlines', 5, 'PQ2HuIZ2dPDHIKnK6-ocLw', -1, 0, '2025-01-01 11:59:59.629587+00', 0, 0, 0);
INSERT INTO tailrace.positions VALUES (658276456, 'voyages.voyages.deadlines', 6, 'PQ2HuIZ2dPDHIKnK6-ocLw', -1, 0, '2025-01-01 11:59:59.629587+00', 0, 0, 0);
INSERT INTO tailrace.positions VALUES (658276456, 'voyages.voyages.deadlines', 7, 'PQ2HuIZ2dPDHIKnK6-ocLw', -1, 0, '2025-01-01 11:59:59.629587+00', 0, 0, 0);
INSERT INTO tailrace.positions VALUES (658276456, 'voyages.voyages.deadlines', 8, 'PQ2HuIZ2dPDHIKnK6-ocLw', -1, 0, '2025-01-01 11:59:59.629587+00', 0, 0, 0);
INSERT INTO tailrace.positions VALUES (658276456, 'voyages.voyages.deadlines', 9, 'PQ2HuIZ2dPDHIKnK6-ocLw', -1, 0, '2025-01-01 11:59:59.629587+00', 0, 0, 0);
INSERT INTO tailrace.positions VALUES (658276456, 'voyages', 0, 'zm8tTeCwREw8dPksbV4_tQ', 0, 1, '2025-01-01 11:59:59.794401+00', 0, 0, 0);
INSERT INTO tailrace.positions VALUES (1487936292, 'steps', 0, 'U_2-zlK0XHEnX_Qf9dx8zQ', 0, 6, '2025-01-01 11:59:59.958305+00', 0, 0, 0);
INSERT INTO tailrace.producers VALUES ('kfake', 7350477557380590627, 49);
INSERT INTO tailrace.retention VALUES ('history', 3153600000, '2025-01-01 11:59:59.820991+00');
INSERT INTO tailrace.retention VALUES ('inbox', 3153600000, '2025-01-01 11:59:59.820991+00');
INSERT INTO tailrace.sagas VALUES (658276456, '2025-01-01 11:59:59.738362+00', NULL, NULL, 'ferry', 'ship', NULL, '{"Ports":["Kiel"]}', '{"overdue": {"token": "EZGMAYEF5TVLRTK3JE2HXWHJUV", "schedule": "tailrace/saga/658276456/overdue/e9087d0b20d80d3e12bc8530d883d7ad9c1eb3ebc5cb61824a2b460816503797"}}', '[{"at": "2026-12-31T08:51:51.120495+00:00", "id": "01a2cb4c-604b-7877-9bfe-fbe4243f8acc", "type": "Departed", "topic": "voyages"}]', 1);
INSERT INTO tailrace.scheduled_events VALUES ('2074-12-20 11:59:59.741565+00', 1, '2025-01-01 11:59:59.741565+00', 'dock', '01a2cb4c-64ce-765d-8eaf-b21b04548dff', 'voyages', 'ship', 'ferry', 'Docked', 'voyages', 'application/json', '01a2cb4c-604b-7877-9bfe-fbe4243f8acc', '01a2cb4c-604b-7877-9bfe-fbe4243f8acc', NULL, NULL, '\x7b2253686970223a226665727279222c22506f7274223a224f736c6f227d');
INSERT INTO tailrace.scheduled_events VALUES ('2074-12-20 11:59:59.742647+00', 2, '2025-01-01 11:59:59.742647+00', 'tailrace/saga/658276456/overdue/e9087d0b20d80d3e12bc8530d883d7ad9c1eb3ebc5cb61824a2b460816503797', '01a2cb4c-64cf-7a85-bc77-5b38034a60f5', 'voyages.voyages.deadlines', NULL, 'ferry', 'overdue', 'voyages', 'application/json', '01a2cb4c-604b-7877-9bfe-fbe4243f8acc', '01a2cb4c-604b-7877-9bfe-fbe4243f8acc', NULL, NULL, '\x7b22746f6b656e223a22455a474d415945463554564c52544b334a4532485857484a5556227d');
INSERT INTO tailrace.service_versions VALUES ('voyages', '\x4f53cda18c2baa0c0354bb5f9a3ecbe5ed12ab4d8e11ba873c2f11161202b945', 0);
INSERT INTO tailrace.service_versions VALUES ('voyages', '\xe98a2a36aa2fb5b4320e7f5a1c1d00779c17711478fe3fa6d310f3867d2856c7', 1);
INSERT INTO tailrace.service_versions VALUES ('postgres-5ff03d35', '\x4f53cda18c2baa0c0354bb5f9a3ecbe5ed12ab4d8e11ba873c2f11161202b945', 0);
INSERT INTO tailrace.service_versions VALUES ('postgres-5ff03d35', '\xd6acc4e8d9f7c463181f5cebfa30555337a313593584d7e64c381accb393c49f', 2);
INSERT INTO tailrace.topics VALUES ('voyages', 'zm8tTeCwREw8dPksbV4_tQ', 1, '', false, '{1}', NULL, NULL, NULL, false);
INSERT INTO tailrace.topics VALUES ('steps', 'U_2-zlK0XHEnX_Qf9dx8zQ', 1, '', false, '{6}', NULL, NULL, NULL, false);
SELECT pg_catalog.setval('tailrace.audit_id_seq', 3, true);
SELECT pg_catalog.setval('tailrace.inbox_seq', 5, true);
SELECT pg_catalog.setval('tailrace.outbox_seq', 12, true);
SELECT pg_catalog.setval('tailrace.scheduled_seq', 2, true);
ALTER TABLE ONLY tailrace.adoption_batches
    ADD CONSTRAINT adoption_batches_pkey PRIMARY KEY (adoption, "position");
ALTER TABLE ONLY tailrace.adoption_queue
    ADD CONSTRAINT adoption_queue_pkey PRIMARY KEY (adoption, "position");
ALTER TABLE ONLY tailrace.adoptions
    ADD CONSTRAINT adoptions_pkey PRIMARY KEY (name);
ALTER TABLE ONLY tailrace.adoptions
    ADD CONSTRAINT adoptions_relation_key UNIQUE (relation);
ALTER TABLE ONLY tailrace.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);
ALTER TABLE ONLY tailrace.change_parts
    ADD CONSTRAINT change_parts_audit_id_key UNIQUE (audit_id);
ALTER TABLE ONLY tailrace.change_parts
    ADD CONSTRAINT change_parts_pkey PRIMARY KEY (change_id, part);
ALTER TABLE ONLY tailrace.debezium_past_slots
    ADD CONSTRAINT debezium_past_slots_pkey PRIMARY KEY (slot);
ALTER TABLE ONLY tailrace.debezium
    ADD CONSTRAINT debezium_pkey PRIMARY KEY (only_row);
ALTER TABLE ONLY tailrace.era
    ADD CONSTRAINT era_pkey PRIMARY KEY (one);
ALTER TABLE ONLY tailrace.gaps
    ADD CONSTRAINT gaps_pkey PRIMARY KEY (handler_id, topic, partition, topic_id, cause, from_offset);
ALTER TABLE ONLY tailrace.handler_controls
    ADD CONSTRAINT handler_controls_pkey PRIMARY KEY (handler_id);
ALTER TABLE ONLY tailrace.handler_generations
    ADD CONSTRAINT handler_generations_pkey PRIMARY KEY (handler_id);
ALTER TABLE ONLY tailrace.handler_instances
    ADD CONSTRAINT handler_instances_pkey PRIMARY KEY (handler_id, inbox_id, instance);
ALTER TABLE ONLY tailrace.handler_names
    ADD CONSTRAINT handler_names_pkey PRIMARY KEY (name);
ALTER TABLE ONLY tailrace.handler_routes
    ADD CONSTRAINT handler_routes_pkey PRIMARY KEY (handler_id, topic, event_type);
ALTER TABLE ONLY tailrace.handler_topics
    ADD CONSTRAINT handler_topics_pkey PRIMARY KEY (handler_id, topic);
ALTER TABLE ONLY tailrace.handlers
    ADD CONSTRAINT handlers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY tailrace.history_days
    ADD CONSTRAINT history_days_pkey PRIMARY KEY (day);
ALTER TABLE ONLY tailrace.housekeeping
    ADD CONSTRAINT housekeeping_pkey PRIMARY KEY (only_row);
ALTER TABLE ONLY tailrace.inbox_horizons
    ADD CONSTRAINT inbox_horizons_pkey PRIMARY KEY (handler_id);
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
ALTER TABLE ONLY tailrace.outbox_history_rest
    ADD CONSTRAINT outbox_history_rest_pkey PRIMARY KEY (finished_at, seq);
ALTER TABLE ONLY tailrace.positions
    ADD CONSTRAINT positions_pkey PRIMARY KEY (handler_id, topic, partition);
ALTER TABLE ONLY tailrace.producers
    ADD CONSTRAINT producers_pkey PRIMARY KEY (cluster);
ALTER TABLE ONLY tailrace.quiet_records
    ADD CONSTRAINT quiet_records_pkey PRIMARY KEY (handler_id, topic, partition, broker_offset);
ALTER TABLE ONLY tailrace.retention
    ADD CONSTRAINT retention_pkey PRIMARY KEY (setting, value);
ALTER TABLE ONLY tailrace.sagas
    ADD CONSTRAINT sagas_pkey PRIMARY KEY (id, handler_id);
ALTER TABLE ONLY tailrace.scheduled_events
    ADD CONSTRAINT scheduled_events_pkey PRIMARY KEY (name);
ALTER TABLE ONLY tailrace.service_versions
    ADD CONSTRAINT service_versions_pkey PRIMARY KEY (service, fingerprint);
ALTER TABLE ONLY tailrace.skipped_types
    ADD CONSTRAINT skipped_types_pkey PRIMARY KEY (handler_id, topic, event_type);
ALTER TABLE ONLY tailrace.topics
    ADD CONSTRAINT topics_pkey PRIMARY KEY (topic);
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
CREATE INDEX outbox_history_rest_aggregate_id_idx ON tailrace.outbox_history_rest USING btree (aggregate_id) WHERE (aggregate_id IS NOT NULL);
CREATE INDEX outbox_history_rest_causation_id_idx ON tailrace.outbox_history_rest USING btree (causation_id) WHERE (causation_id IS NOT NULL);
CREATE INDEX outbox_history_rest_id_idx ON tailrace.outbox_history_rest USING btree (id);
CREATE INDEX sagas_closed ON tailrace.sagas USING btree (closed_at) WHERE (closed_at IS NOT NULL);
CREATE INDEX sagas_keys ON tailrace.sagas USING gin (other_keys) WHERE (other_keys IS NOT NULL);
CREATE INDEX sagas_open ON tailrace.sagas USING btree (started_at) WHERE (closed_at IS NULL);
CREATE INDEX scheduled_events_cause ON tailrace.scheduled_events USING btree (causation_id) WHERE (causation_id IS NOT NULL);
CREATE INDEX scheduled_events_chain ON tailrace.scheduled_events USING btree (correlation_id) WHERE (correlation_id IS NOT NULL);
CREATE INDEX scheduled_events_due ON tailrace.scheduled_events USING btree (due_at, seq);
CREATE INDEX scheduled_events_id ON tailrace.scheduled_events USING btree (id);
CREATE INDEX scheduled_events_key ON tailrace.scheduled_events USING btree (aggregate_id, topic, (due_at AT TIME ZONE 'UTC'::text), seq) WHERE (aggregate_id IS NOT NULL);
ALTER INDEX tailrace.outbox_history_aggregate ATTACH PARTITION tailrace.outbox_history_20250101_aggregate_id_idx;
ALTER INDEX tailrace.outbox_history_causation ATTACH PARTITION tailrace.outbox_history_20250101_causation_id_idx;
ALTER INDEX tailrace.outbox_history_id ATTACH PARTITION tailrace.outbox_history_20250101_id_idx;
ALTER INDEX tailrace.outbox_history_aggregate ATTACH PARTITION tailrace.outbox_history_rest_aggregate_id_idx;
ALTER INDEX tailrace.outbox_history_causation ATTACH PARTITION tailrace.outbox_history_rest_causation_id_idx;
ALTER INDEX tailrace.outbox_history_id ATTACH PARTITION tailrace.outbox_history_rest_id_idx;
CREATE TRIGGER move_horizons AFTER DELETE ON tailrace.inbox REFERENCING OLD TABLE AS expired FOR EACH STATEMENT WHEN ((current_setting('tailrace.rebuilding'::text, true) IS DISTINCT FROM 'on'::text)) EXECUTE FUNCTION tailrace.move_inbox_horizons();
CREATE TRIGGER note_slot AFTER UPDATE OF expires_at ON tailrace.lease FOR EACH ROW EXECUTE FUNCTION tailrace.note_slot_on_renewal();
CREATE TRIGGER quiet_in_rebuild BEFORE INSERT ON tailrace.outbox_events FOR EACH ROW WHEN ((current_setting('tailrace.rebuilding'::text, true) = 'on'::text)) EXECUTE FUNCTION tailrace.drop_row();
CREATE TRIGGER repair_sequences BEFORE UPDATE OF expires_at ON tailrace.lease FOR EACH ROW EXECUTE FUNCTION tailrace.repair_sequences();
ALTER TABLE ONLY tailrace.handler_names
    ADD CONSTRAINT handler_names_handler_id_fkey FOREIGN KEY (handler_id) REFERENCES tailrace.handlers(id);
ALTER TABLE ONLY tailrace.handler_topics
    ADD CONSTRAINT handler_topics_handler_id_fkey FOREIGN KEY (handler_id) REFERENCES tailrace.handlers(id);
REVOKE ALL ON FUNCTION tailrace.admit_connector(connector_slot text) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.announce_route(handlers text[], route_topic text, route_type text) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.check_adopted(e tailrace.adoption_queue, flag text) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.check_era(handler integer, eras bigint[]) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.check_event(topic text, aggregate_type text, aggregate_id text, event_type text, payload bytea, content_type text, headers jsonb) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.check_schedule_name(name text) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.claim(handler text, message_id text) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.continue_adoption(adoption text, OUT state text, OUT backlog bigint, OUT waiting text) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.create_publications() FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.drop_history(expired date) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.drop_row() FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.event_id(id text) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.extend_history() FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.from_micros(micros bigint) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.handler_id(handler text) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.has_triggers(a tailrace.adoptions) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.history_is_published() FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.inbox_check(handler integer, ids text[], fingerprints bigint[], lanes bigint[]) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.inbox_claim(handler integer, ids text[], lanes bigint[], patience_ms integer) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.inbox_compare(stored bigint, given bigint) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.inbox_record(handler integer, ids text[], fingerprints bigint[], lanes bigint[], idle_ms integer, topics text[], types text[], aggregate_types text[], keys text[]) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.is_own_row(row_xmin xid, created_at timestamp with time zone) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.is_quiet(handler integer, its_topic text, its_partition integer, its_offset bigint) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.kept_days() FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.lock_handlers() FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.lock_writers(relation regclass, mode text) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.move_inbox_horizons() FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.name_handler(handler text, services text[]) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.new_event_id() FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.next_scheduled(after_due bigint, after_seq bigint, except_topics text[], horizon bigint, OUT clock bigint, OUT due bigint, OUT in_use boolean) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.note_slot(by_connector boolean) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.note_slot_on_renewal() FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.outbox_view(OUT snapshot text, OUT last_seq bigint, OUT epoch text, OUT failed integer) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.publish(topic text, aggregate_type text, aggregate_id text, event_type text, payload jsonb, headers jsonb, id text) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.publish_bytes(topic text, aggregate_type text, aggregate_id text, event_type text, payload bytea, content_type text, headers jsonb, id text) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.publish_bytes_v1(topic text, aggregate_type text, aggregate_id text, event_type text, payload bytea, content_type text, headers jsonb) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.publish_v1(topic text, aggregate_type text, aggregate_id text, event_type text, payload jsonb, headers jsonb) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.release_adopted(a tailrace.adoptions, batch integer) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.release_scheduled(after_due bigint, after_seq bigint, topics text[], only_these boolean, held_keys text[], max_rows integer, max_bytes integer, OUT last_due bigint, OUT last_seq bigint, OUT is_full boolean, OUT held text[], OUT released_topics text[], OUT counts bigint[], OUT newest bigint[]) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.reorder_events(published integer) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.repair_sequences() FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.schedule(name text, due timestamp with time zone, topic text, aggregate_type text, aggregate_id text, event_type text, payload jsonb, headers jsonb, id text) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.seek_lock(handler integer) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.server_era() FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.store_scheduled(name text, due timestamp with time zone, delay bigint, id text, topic text, aggregate_type text, aggregate_id text, event_type text, source text, content_type text, correlation_id text, causation_id text, traceparent text, headers jsonb, payload bytea) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.to_micros(moment timestamp with time zone) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.unschedule(name text) FROM PUBLIC;
REVOKE ALL ON FUNCTION tailrace.with_headers(e tailrace.adoption_queue, headers jsonb) FROM PUBLIC;
GRANT UPDATE(error) ON TABLE tailrace.outbox_history TO postgres;
GRANT UPDATE(due_at) ON TABLE tailrace.scheduled_events TO postgres;
GRANT UPDATE(accepted_at) ON TABLE tailrace.gaps TO postgres;
GRANT UPDATE(resolved_at) ON TABLE tailrace.inbox TO postgres;
GRANT UPDATE(key) ON TABLE tailrace.inbox TO postgres;
GRANT UPDATE(hold) ON TABLE tailrace.inbox TO postgres;
GRANT UPDATE(applied_key) ON TABLE tailrace.inbox TO postgres;
GRANT UPDATE(closed_at) ON TABLE tailrace.sagas TO postgres;
GRANT UPDATE(other_keys) ON TABLE tailrace.sagas TO postgres;
GRANT UPDATE(data) ON TABLE tailrace.sagas TO postgres;
GRANT UPDATE(deadlines) ON TABLE tailrace.sagas TO postgres;
GRANT UPDATE(forced) ON TABLE tailrace.topics TO postgres;
