-- What the forwarder does with scheduled events. Times are in microseconds since 1970,
-- and a position is a due time and a seq.

CREATE FUNCTION {schema}.from_micros(micros bigint) RETURNS timestamptz LANGUAGE sql STABLE
RETURN 'epoch'::timestamptz + micros * interval '1 microsecond';

CREATE FUNCTION {schema}.to_micros(moment timestamptz) RETURNS bigint LANGUAGE sql STABLE
RETURN (extract(epoch FROM moment) * 1000000)::bigint;

-- Finds the first due time past a position, or else gives the horizon. That bound keeps
-- it from the dead index entries of events that were cancelled long before their time.
CREATE FUNCTION {schema}.next_scheduled(
  after_due bigint, after_seq bigint, except_topics text[], horizon bigint, OUT clock bigint, OUT due bigint, OUT in_use boolean)
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
  clock := {schema}.to_micros(clock_timestamp());
  SELECT {schema}.to_micros(due_at) INTO due FROM {schema}.scheduled_events
  WHERE (due_at, seq) > ({schema}.from_micros(after_due), after_seq) AND due_at <= {schema}.from_micros(clock + horizon)
    AND topic <> ALL (except_topics)
  ORDER BY due_at, seq LIMIT 1;
  in_use := FOUND OR pg_sequence_last_value('{schema}.scheduled_seq') IS NOT NULL;
  due := coalesce(due, clock + horizon);
END $$;

-- Moves the first due events past a position to the outbox. It waits for nobody: an event
-- that is locked stays, and so does any whose key has an earlier one that stays. Their keys
-- come back as held, for the next call to pass over. Topics are those to take if only_these,
-- and otherwise those to leave.
CREATE FUNCTION {schema}.release_scheduled(
  after_due bigint, after_seq bigint, topics text[], only_these boolean, held_keys text[], max_rows integer, max_bytes integer,
  OUT last_due bigint, OUT last_seq bigint, OUT is_full boolean, OUT held text[],
  OUT released_topics text[], OUT counts bigint[], OUT newest bigint[])
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
  clock timestamptz := clock_timestamp();
BEGIN
  WITH locked AS MATERIALIZED (
    SELECT ctid AS place, due_at, seq, topic, aggregate_id, coalesce(octet_length(payload), 0) + coalesce(pg_column_size(headers), 0) AS size
    FROM {schema}.scheduled_events
    WHERE (due_at, seq) > ({schema}.from_micros(after_due), after_seq) AND due_at <= clock AND (topic = ANY (topics)) = only_these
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
      SELECT aggregate_id, topic, due_at, seq FROM {schema}.scheduled_events
      WHERE aggregate_id = k.aggregate_id AND topic = k.topic AND (due_at AT TIME ZONE 'UTC', seq) < (k.due_at AT TIME ZONE 'UTC', k.seq)
        AND ctid NOT IN (SELECT place FROM batch)
      ORDER BY due_at AT TIME ZONE 'UTC', seq LIMIT 1) s),
  behind AS MATERIALIZED (
    SELECT b.* FROM batch b JOIN staying s USING (aggregate_id, topic) WHERE (s.due_at, s.seq) < (b.due_at, b.seq)),
  taken AS (
    DELETE FROM {schema}.scheduled_events
    WHERE ctid = ANY (ARRAY(SELECT place FROM batch WHERE place NOT IN (SELECT place FROM behind))) RETURNING *),
  released AS (
    INSERT INTO {schema}.outbox_events (id, topic, aggregate_type, aggregate_id, event_type, source, content_type,
      correlation_id, causation_id, traceparent, headers, payload)
    SELECT id, topic, aggregate_type, aggregate_id, event_type, source, content_type, correlation_id, causation_id, traceparent, headers, payload
    FROM taken ORDER BY due_at, seq RETURNING topic, seq)
  SELECT coalesce({schema}.to_micros(l.due_at), after_due), coalesce(l.seq, after_seq),
    (SELECT count(*) = max_rows OR count(*) > (SELECT count(*) FROM batch) FROM locked),
    ARRAY(SELECT DISTINCT topic || ' ' || aggregate_id FROM behind), r.*
  INTO last_due, last_seq, is_full, held, released_topics, counts, newest
  FROM (SELECT array_agg(topic), array_agg(n), array_agg(seq) FROM (SELECT topic, count(*) AS n, max(seq) AS seq FROM released GROUP BY topic) t) r
    LEFT JOIN (SELECT due_at, seq FROM batch ORDER BY due_at DESC, seq DESC LIMIT 1) l ON true;
END $$;

REVOKE ALL ON FUNCTION {schema}.from_micros, {schema}.to_micros, {schema}.next_scheduled, {schema}.release_scheduled FROM PUBLIC;
CALL {schema}.grant_to_holders('EXECUTE ON FUNCTION next_scheduled, release_scheduled', 'INSERT', 'outbox_failures');
