-- A record is a repeat only if its id and its fingerprint are both known.

-- 24 bits for the message's topic (0 if unknown), then 40 for its key, type and payload. It is
-- 0 where the handler's own function gave the id, and null for claim and the first release.
ALTER TABLE {schema}.inbox ADD fingerprint bigint;

-- Says what a message is to the row that has its id: d for a duplicate, o if it is of
-- another topic, c if its content differs. With no fingerprint, the id decides alone.
-- It has no SET clause, so that it is inlined.
CREATE FUNCTION {schema}.inbox_compare(stored bigint, given bigint) RETURNS text
LANGUAGE sql IMMUTABLE
AS $$
  SELECT CASE
    WHEN coalesce(stored, 0) = 0 OR given = 0 THEN 'd'
    WHEN stored >> 40 <> given >> 40 AND stored >> 40 <> 0 AND given >> 40 <> 0 THEN 'o'
    WHEN stored << 24 = given << 24 THEN 'd'
    ELSE 'c' END
$$;

-- Records messages as applied, in the handler's own transaction, and returns a letter
-- for each: n if it is new, h if it is new but its lane has an unresolved message, and
-- otherwise that of inbox_compare. On any h the caller must roll back. The first
-- release calls inbox_claim instead. One topic, type or aggregate type stands for all.
--
-- The insert waits for whoever is applying or parking the same id, and the look at the
-- rows comes in a later statement, so it sees what they did. New messages read nothing
-- through the primary key, which would make serializable handlers conflict.
CREATE FUNCTION {schema}.inbox_record(handler integer, ids text[], fingerprints bigint[], lanes bigint[], idle_ms integer,
  topics text[], types text[], aggregate_types text[], keys text[]) RETURNS text
LANGUAGE plpgsql SET jit = off SET enable_seqscan = off SET plan_cache_mode = force_generic_plan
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
    INSERT INTO {schema}.inbox (handler_id, resolved_at, message_id, state, fingerprint, topic, event_type, aggregate_type, applied_key)
    SELECT handler, now(), m.id, 'applied', m.fingerprint, coalesce(m.topic, topics[1]), coalesce(m.type, types[1]),
      nullif(coalesce(m.aggregate_type, aggregate_types[1]), ''), nullif(m.key, '')
    FROM unnest(ids, fingerprints, topics, types, aggregate_types, keys) AS m (id, fingerprint, topic, type, aggregate_type, key)
    ON CONFLICT DO NOTHING
    RETURNING message_id, fingerprint)
  SELECT array_agg(message_id), array_agg(fingerprint) INTO fresh_ids, fresh_fingerprints FROM claimed;

  IF cardinality(fresh_ids) = cardinality(ids) THEN
    RETURN (
      SELECT string_agg(CASE
        WHEN (SELECT true FROM {schema}.inbox i WHERE i.lane = m.lane AND i.resolved_at IS NULL LIMIT 1) THEN 'h'
        ELSE 'n' END, '' ORDER BY m.n)
      FROM unnest(lanes) WITH ORDINALITY AS m (lane, n));
  END IF;

  RETURN (
    SELECT string_agg(CASE
      WHEN (m.id, m.fingerprint) NOT IN (SELECT * FROM unnest(fresh_ids, fresh_fingerprints)) THEN coalesce(
        (SELECT {schema}.inbox_compare(i.fingerprint, m.fingerprint) FROM {schema}.inbox i WHERE i.message_id = m.id AND i.handler_id = handler),
        'o') -- the row has just expired
      WHEN (SELECT true FROM {schema}.inbox i WHERE i.lane = m.lane AND i.resolved_at IS NULL LIMIT 1) THEN 'h'
      ELSE 'n' END, '' ORDER BY m.n)
    FROM unnest(ids, fingerprints, lanes) WITH ORDINALITY AS m (id, fingerprint, lane, n));
END $$;

REVOKE ALL ON FUNCTION {schema}.inbox_compare, {schema}.inbox_record FROM PUBLIC;
CALL {schema}.grant_to_holders('EXECUTE ON FUNCTION inbox_compare, inbox_record', 'INSERT', 'inbox');
-- Housekeeping renews a row whose id later messages share.
CALL {schema}.grant_to_holders('UPDATE (resolved_at) ON inbox', 'UPDATE', 'housekeeping');

ALTER FUNCTION {schema}.inbox_claim SET jit = off;
