-- Who the handlers are, in Go and in any other language.

CREATE TABLE {schema}.handlers (
  -- A hash of its first name, so that it is known before this row has committed.
  id             integer PRIMARY KEY CHECK (id > 0),
  name           text COLLATE "C" NOT NULL,
  -- Fixed at the first registration, so that a rename keeps the offsets. Null
  -- for a handler that subscribes by its own means.
  consumer_group text,
  registered_at  timestamptz NOT NULL DEFAULT now(),
  -- Set while the latest start of its service came without it.
  retired_at     timestamptz
);

-- Every name that a handler has had. During a rolling deploy the old name and
-- the new one lead to the same inbox rows.
CREATE TABLE {schema}.handler_names (
  name       text COLLATE "C" PRIMARY KEY,
  handler_id integer NOT NULL REFERENCES {schema}.handlers,
  -- The services that have run it under this name, the latest last.
  services   text[] NOT NULL DEFAULT '{}'
);

CREATE TABLE {schema}.handler_topics (
  handler_id    integer NOT NULL REFERENCES {schema}.handlers,
  topic         text COLLATE "C" NOT NULL,
  -- Null when the handler takes every type.
  event_types   text[],
  -- For a handler that starts from "now": that moment, and the offset in each
  -- partition that it turned out to mean.
  start_at      timestamptz,
  start_offsets jsonb,
  -- Set while the handler's latest registration came without this topic.
  retired       boolean NOT NULL DEFAULT false,
  PRIMARY KEY (handler_id, topic)
);

-- Returns the id of a handler's name. A new name is recorded as run by services,
-- unless another transaction is recording it. This does not wait for that one,
-- which may be a user's: should it roll back, a later call records the name.
CREATE FUNCTION {schema}.name_handler(handler text, services text[]) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
  own_id integer := (SELECT n.handler_id FROM {schema}.handler_names n WHERE n.name = handler);
  rival  text;
BEGIN
  IF own_id IS NOT NULL THEN
    RETURN own_id;
  END IF;

  own_id := greatest((('x' || left(encode(sha256(convert_to(handler, 'UTF8')), 'hex'), 8))::bit(32) & x'7fffffff')::integer, 1);
  IF pg_try_advisory_xact_lock(hashtextextended('tailrace handler {schema} ' || handler, 0)) THEN
    BEGIN
      INSERT INTO {schema}.handlers (id, name) VALUES (own_id, handler);
      INSERT INTO {schema}.handler_names (name, handler_id, services) VALUES (handler, own_id, name_handler.services);
    EXCEPTION WHEN unique_violation THEN
      -- Committed since this snapshot, which ON CONFLICT would not forgive in REPEATABLE READ.
      own_id := coalesce((SELECT n.handler_id FROM {schema}.handler_names n WHERE n.name = handler), own_id);
    END;
  END IF;

  rival := (SELECT min(n.name) FROM {schema}.handler_names n WHERE n.handler_id = own_id HAVING bool_and(n.name <> handler));
  IF rival IS NOT NULL THEN
    RAISE invalid_parameter_value USING MESSAGE = format(
      'tailrace: handler %L hashes to the same id as %L: choose another name', handler, rival);
  END IF;
  RETURN own_id;
END $$;

-- Makes registrations take turns, to the end of the transaction. A lock on a table
-- would also wait for the first claim of any other handler.
CREATE FUNCTION {schema}.lock_handlers() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
  PERFORM pg_advisory_xact_lock(hashtextextended('tailrace handlers {schema}', 0));
END $$;

-- Returns the id of a handler's name, and makes sure that the name is recorded.
CREATE FUNCTION {schema}.handler_id(handler text) RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
  IF NOT EXISTS (SELECT FROM {schema}.handler_names n WHERE n.name = handler) THEN
    PERFORM {schema}.lock_handlers();
    PERFORM pg_advisory_xact_lock(hashtextextended('tailrace handler {schema} ' || handler, 0));
  END IF;
  RETURN {schema}.name_handler(handler, '{}');
END $$;

COMMENT ON TABLE {schema}.handlers IS 'Private to Tailrace: the handlers that have run.';
COMMENT ON TABLE {schema}.handler_names IS 'Private to Tailrace: every name that a handler has had.';
COMMENT ON TABLE {schema}.handler_topics IS 'Private to Tailrace: what each handler reads, and from where.';

REVOKE ALL ON FUNCTION {schema}.name_handler, {schema}.lock_handlers, {schema}.handler_id FROM PUBLIC;
