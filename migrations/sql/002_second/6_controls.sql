-- What holds a handler back, for all its instances. A handler has a row once one of
-- these has applied to it.
CREATE TABLE {schema}.handler_controls (
  handler_id      integer PRIMARY KEY,
  -- An operator's pause. It has no end if paused_until is null.
  paused_at       timestamptz,
  paused_until    timestamptz,
  paused_by       text,
  pause_reason    text,
  -- A pause that the handler's own error asked for.
  throttled_at    timestamptz,
  throttled_until timestamptz,
  throttle_error  text,
  -- For operators only: some instance's breaker is open, if it reported before breaker_until.
  breaker_since   timestamptz,
  breaker_until   timestamptz,
  breaker_error   text,
  -- Under a rate limit, the time of the next start that nobody has reserved.
  next_start_at   timestamptz
) WITH (fillfactor = 20); -- so that a row's many updates stay on its page

COMMENT ON TABLE {schema}.handler_controls IS 'Private to Tailrace: pauses, breakers and rate limits.';

CALL {schema}.grant_to_holders('SELECT, INSERT, UPDATE ON handler_controls', 'INSERT', 'inbox');
CALL {schema}.grant_to_holders('SELECT ON handler_controls', 'SELECT', 'lease');
CALL {schema}.grant_to_holders('INSERT, UPDATE ON handler_controls', 'INSERT', 'audit');
