-- What each process says of the handlers that it runs, every few seconds. It is for
-- operators only: no promise depends on it.
CREATE TABLE {schema}.handler_instances (
  handler_id  integer NOT NULL,
  -- Another handler's, for routes that have moved from it.
  inbox_id    integer NOT NULL,
  instance    text NOT NULL,
  started_at  timestamptz NOT NULL DEFAULT now(),
  seen_at     timestamptz NOT NULL DEFAULT now(),
  stopped     boolean NOT NULL,
  report      jsonb NOT NULL,
  PRIMARY KEY (handler_id, inbox_id, instance)
) WITH (fillfactor = 20); -- so that a row's many updates stay on its page

-- Set while the cleanup fails.
ALTER TABLE {schema}.housekeeping ADD failing_since timestamptz, ADD failure text;

COMMENT ON TABLE {schema}.handler_instances IS 'Private to Tailrace: the processes that run each handler.';

CALL {schema}.grant_to_holders('SELECT, INSERT, UPDATE, DELETE ON handler_instances', 'INSERT', 'inbox');
CALL {schema}.grant_to_holders('SELECT ON handler_instances, housekeeping', 'SELECT', 'lease');
