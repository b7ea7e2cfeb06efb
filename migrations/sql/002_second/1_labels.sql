-- An applied message keeps its topic, type and key, so that trace and erase can find it.
-- Rows from claim and from the first release have none of them.
ALTER TABLE {schema}.inbox
  ADD aggregate_type text,
  -- The key of a message that was never parked, or its digest if it is long or no text.
  -- It is not in the column key, whose index every message would then pay for.
  ADD applied_key text COLLATE "C";

CALL {schema}.grant_to_holders('UPDATE (key, applied_key) ON inbox', 'INSERT', 'audit');
CALL {schema}.grant_to_holders('UPDATE (error) ON outbox_history', 'INSERT', 'audit');
CALL {schema}.grant_to_holders('EXECUTE ON FUNCTION default_service', 'SELECT', 'audit');
