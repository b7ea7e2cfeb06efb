-- Outbox tables of other libraries, whose rows become events. Each table also gets
-- functions of its own, from internal/store/adopt_script.sql.
--
-- Invariant: the old relay only ever sees the oldest unsent rows. So a takeover marks new
-- rows first and then the backlog from its newest row down, and keeps their events in
-- adoption_queue until all are there. Whatever the relay sends meanwhile is in order.

CREATE TABLE {schema}.adoptions (
  -- The prefix of the table's functions.
  name        text PRIMARY KEY,
  relation    regclass NOT NULL UNIQUE,
  -- The table's name when it was adopted.
  table_name  text NOT NULL,
  -- That of its events.
  source      text NOT NULL,
  mapping     jsonb NOT NULL,
  state       text NOT NULL CHECK (state = ANY ('{listing,taking,releasing,adopted}')),
  adopted_at  timestamptz NOT NULL DEFAULT now(),
  -- The queue waits until the readers of these slots have confirmed slots_lsn.
  slots       text[],
  slots_lsn   pg_lsn,
  -- No row of the queue lies below this. It spares each batch the dead rows of the last.
  released_to bigint,
  -- About how many rows of the backlog are not in the outbox yet.
  backlog     bigint NOT NULL DEFAULT 0,
  -- From when a table that lost its triggers is adopted again until its rows are listed:
  -- the state that the earlier adoption had reached, and the position at which its queue ends.
  earlier_state text,
  earlier_end   bigint
);

-- The keys of the rows that were unsent when the triggers were made. Listing them once
-- makes a takeover linear in time, whatever indexes the table has.
CREATE TABLE {schema}.adoption_batches (
  adoption text NOT NULL,
  -- Its rows follow this position in the queue.
  position bigint NOT NULL,
  keys     jsonb NOT NULL,
  PRIMARY KEY (adoption, position)
);

CREATE TABLE {schema}.adoption_queue (
  adoption       text COLLATE "C" NOT NULL,
  -- Negative for the backlog.
  position       bigint NOT NULL,
  adopted_row    jsonb,
  created_at     timestamptz,
  id             text,
  topic          text,
  aggregate_type text,
  aggregate_id   text,
  event_type     text,
  source         text,
  content_type   text,
  correlation_id text,
  causation_id   text,
  traceparent    text,
  headers        jsonb,
  payload        bytea,
  -- Set for an event that starts as FAILED.
  error          text,
  malformed      boolean,
  PRIMARY KEY (adoption, position)
);

-- Makes an event that cannot be sent as it is into one that can be stored as FAILED.
-- flag names the expression that raised an error, if one did.
CREATE FUNCTION {schema}.check_adopted(e {schema}.adoption_queue, flag text) RETURNS {schema}.adoption_queue
LANGUAGE plpgsql STABLE
AS $$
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
END $$;

-- Gives an event a row's headers. Those that Tailrace sets are left out, or fill its columns.
CREATE FUNCTION {schema}.with_headers(e {schema}.adoption_queue, headers jsonb) RETURNS {schema}.adoption_queue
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

-- Takes a lock that a table's writers wait for, and returns null; or else says who is in
-- the way. Writers queue behind the request, so it is given up well within a second.
CREATE FUNCTION {schema}.lock_writers(relation regclass, mode text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '3s'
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

-- Whether all of an adopted table's triggers fire, on each of its partitions too.
CREATE FUNCTION {schema}.has_triggers(a {schema}.adoptions) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
  SELECT count(*) FILTER (WHERE tgrelid = a.relation) = CASE WHEN coalesce(a.mapping ->> 'mark', '') = '' THEN 1 ELSE 4 END
    AND bool_and(tgenabled IN ('O', 'A')) IS TRUE
  FROM pg_trigger t JOIN pg_proc p ON p.oid = tgfoid
  WHERE p.pronamespace = '{schema}'::regnamespace AND starts_with(p.proname, a.name)
$$;

-- Moves up to a batch of a table's queue to the outbox, in order, and counts the events.
CREATE FUNCTION {schema}.release_adopted(a {schema}.adoptions, batch integer) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
AS $$
DECLARE
  lowest   bigint := coalesce(a.released_to, -9223372036854775807);
  highest  bigint := (SELECT max(position) FROM (
    SELECT position FROM {schema}.adoption_queue WHERE adoption = a.name AND position >= lowest ORDER BY position LIMIT batch) first);
  released integer;
  old      integer;
BEGIN
  WITH queued AS (DELETE FROM {schema}.adoption_queue WHERE adoption = a.name AND position BETWEEN lowest AND highest RETURNING *),
  numbered AS MATERIALIZED (SELECT nextval('{schema}.outbox_seq') AS seq, * FROM (SELECT * FROM queued ORDER BY position) ordered),
  failed AS (
    INSERT INTO {schema}.outbox_failures (seq, topic, aggregate_id, error, malformed)
    SELECT seq, topic, aggregate_id, error, malformed FROM numbered WHERE error IS NOT NULL),
  stored AS (
    INSERT INTO {schema}.outbox_events (seq, adopted_row, created_at, id, topic, aggregate_type, aggregate_id, event_type,
      source, content_type, correlation_id, causation_id, traceparent, headers, payload)
    SELECT seq, adopted_row, created_at, id, topic, aggregate_type, aggregate_id, event_type,
      source, content_type, correlation_id, causation_id, traceparent, headers, payload FROM numbered)
  SELECT count(*), count(*) FILTER (WHERE position < 0) INTO released, old FROM numbered;
  -- A new row can commit late, so the search for those always starts at 0.
  UPDATE {schema}.adoptions SET released_to = least(highest, 0),
    backlog = CASE WHEN old = batch THEN greatest(backlog - old, 0) ELSE 0 END WHERE name = a.name;
  RETURN released;
END $$;

-- Does one batch of a table's takeover, unless another process is doing one. It says what
-- it waits for, if it could do nothing.
CREATE FUNCTION {schema}.continue_adoption(adoption text, OUT state text, OUT backlog bigint, OUT waiting text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
  a {schema}.adoptions;
BEGIN
  SELECT * INTO a FROM {schema}.adoptions WHERE name = adoption FOR UPDATE SKIP LOCKED;
  IF NOT FOUND THEN
    waiting := 'another process that works on it';
  ELSIF a.state <> 'adopted' THEN
    EXECUTE format('SELECT {schema}.%I($1)', a.name || '_step') INTO waiting USING a;
  END IF;
  SELECT s.state, s.backlog INTO state, backlog FROM {schema}.adoptions s WHERE name = adoption;
END $$;

COMMENT ON TABLE {schema}.adoptions IS 'Private to Tailrace: the outbox tables whose rows become events.';
COMMENT ON TABLE {schema}.adoption_batches IS 'Private to Tailrace: the unsent rows that a takeover has yet to mark.';
COMMENT ON TABLE {schema}.adoption_queue IS 'Private to Tailrace: events that wait for the end of a takeover.';

REVOKE ALL ON FUNCTION {schema}.check_adopted, {schema}.with_headers, {schema}.lock_writers, {schema}.has_triggers,
  {schema}.release_adopted, {schema}.continue_adoption FROM PUBLIC;
CALL {schema}.grant_to_holders('SELECT ON adoptions', 'SELECT', 'lease');
CALL {schema}.grant_to_holders('EXECUTE ON FUNCTION has_triggers', 'SELECT', 'lease');
CALL {schema}.grant_to_holders('EXECUTE ON FUNCTION continue_adoption', 'INSERT', 'outbox_failures');

-- No broker could take the event, so a replay leaves it FAILED.
ALTER TABLE {schema}.outbox_failures ADD malformed boolean;
-- The key of the event's row in an adopted table, by which an undo gives it back.
ALTER TABLE {schema}.outbox_events ADD adopted_row jsonb;
