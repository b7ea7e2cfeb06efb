-- The check before an outside call. As a function it keeps its plan, and needs no
-- transaction around it for its settings, so it is one round trip.

-- Gives the letters that inbox_record would, and records nothing.
CREATE FUNCTION {schema}.inbox_check(handler integer, ids text[], fingerprints bigint[], lanes bigint[]) RETURNS text
LANGUAGE plpgsql STABLE SET jit = off SET enable_seqscan = off SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
  RETURN (
    SELECT string_agg(coalesce(
      (SELECT {schema}.inbox_compare(i.fingerprint, m.fingerprint) FROM {schema}.inbox i WHERE i.message_id = m.id AND i.handler_id = handler),
      (SELECT 'h' FROM {schema}.inbox i WHERE i.lane = m.lane AND i.resolved_at IS NULL LIMIT 1), 'n'), '' ORDER BY m.n)
    FROM unnest(ids, fingerprints, lanes) WITH ORDINALITY AS m (id, fingerprint, lane, n));
END $$;

REVOKE ALL ON FUNCTION {schema}.inbox_check FROM PUBLIC;
CALL {schema}.grant_to_holders('EXECUTE ON FUNCTION inbox_check', 'INSERT', 'inbox');
