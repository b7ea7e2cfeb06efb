-- Nullable columns with no default: adding them does not rewrite the table.
ALTER TABLE {schema}.inbox
  -- A random token of the worker that has taken the row. It fences that worker's writes.
  ADD hold bigint,
  -- Where a user's own router sends the messages that the handler returns.
  ADD publish_topic text;

-- An operator's replay or discard ends a hold.
CALL {schema}.grant_to_holders('UPDATE (hold) ON inbox', 'INSERT', 'audit');
