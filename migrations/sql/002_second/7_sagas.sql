-- The state of sagas, a row for each handler and id. Whatever runs for an id locks its row first.
CREATE TABLE {schema}.sagas (
  handler_id     integer NOT NULL,
  -- Null in a row that only stands for steps which came before the start.
  started_at     timestamptz,
  -- Null while the saga is open. Otherwise when it ended or, before its start, when a
  -- step last came. Rows expire by it.
  closed_at      timestamptz,
  -- The inbox lane of the steps that have had to wait, if any have.
  lane           bigint,
  id             text COLLATE "C" NOT NULL,
  -- What the id is, if the start's key gave it. Its events' other keys lead to the saga too.
  aggregate_type text,
  other_keys     text[] COLLATE "C",
  -- Not jsonb, which refuses \u0000 in a user's string. Null once it is erased.
  data           json,
  -- The deadlines that count, as {name: {"token", "schedule"}}. Any other does nothing.
  deadlines      jsonb,
  -- The first and the latest steps, as [{"id", "topic", "type", "at"}].
  steps          jsonb NOT NULL DEFAULT '[]',
  step_count     bigint NOT NULL DEFAULT 0,
  PRIMARY KEY (id, handler_id)
);

CREATE INDEX sagas_open ON {schema}.sagas (started_at) WHERE closed_at IS NULL;
CREATE INDEX sagas_closed ON {schema}.sagas (closed_at) WHERE closed_at IS NOT NULL;
CREATE INDEX sagas_keys ON {schema}.sagas USING gin (other_keys) WHERE other_keys IS NOT NULL;

COMMENT ON TABLE {schema}.sagas IS 'Private to Tailrace: the state of sagas.';

CALL {schema}.grant_to_holders('SELECT, INSERT, UPDATE ON sagas', 'INSERT', 'inbox');
CALL {schema}.grant_to_holders('SELECT, UPDATE (closed_at), DELETE ON sagas', 'UPDATE', 'housekeeping');
CALL {schema}.grant_to_holders('SELECT ON sagas', 'SELECT', 'lease');
CALL {schema}.grant_to_holders('UPDATE (data, deadlines, other_keys) ON sagas', 'INSERT', 'audit');
