-- What the versions of a service take, so that they can run side by side.

-- The type of a parked message, '' if it names none. Null in rows from schema 1.
ALTER TABLE {schema}.inbox ADD event_type text;

-- Each set of handlers and routes that a service has started with. One that comes
-- again is a rollback or a late restart, and says nothing about what is gone for good.
CREATE TABLE {schema}.service_versions (
  service     text NOT NULL,
  fingerprint bytea NOT NULL,
  number      integer NOT NULL,
  PRIMARY KEY (service, fingerprint)
);

CREATE TABLE {schema}.handler_routes (
  handler_id integer NOT NULL,
  topic      text COLLATE "C" NOT NULL,
  -- '' for every type.
  event_type text COLLATE "C" NOT NULL,
  -- The handler whose consumer group and inbox rows the route uses. A route that moves
  -- keeps them, so its old and new handlers never both apply a message.
  inbox_id   integer NOT NULL,
  -- current: the service's latest start had it. absent: that start lacked it, but may
  -- have been a rollback. dropped: it was removed, or has moved.
  state      text NOT NULL CHECK (state = ANY ('{current,absent,dropped}')),
  -- The newest of service_versions that has it.
  version    integer NOT NULL,
  PRIMARY KEY (handler_id, topic, event_type)
);

-- Routes of a version that published their type before it registered. It has no key,
-- which would make one user's transaction wait for another's.
CREATE TABLE {schema}.announced_routes (
  handler_id integer NOT NULL,
  topic      text COLLATE "C" NOT NULL,
  event_type text COLLATE "C" NOT NULL,
  inbox_id   integer NOT NULL,
  written_in xid8 NOT NULL DEFAULT pg_current_xact_id()
);

-- Without it, a publication FOR ALL TABLES would make its deletes fail.
ALTER TABLE {schema}.announced_routes REPLICA IDENTITY FULL;

CREATE TABLE {schema}.skipped_types (
  handler_id integer NOT NULL,
  topic      text COLLATE "C" NOT NULL,
  event_type text COLLATE "C" NOT NULL,
  messages   bigint NOT NULL,
  last_at    timestamptz NOT NULL DEFAULT now(),
  PRIMARY KEY (handler_id, topic, event_type)
);

-- Tells running instances, in a publisher's transaction, that these handlers are about
-- to take a type. Returns false while that depends on the transaction's commit.
CREATE FUNCTION {schema}.announce_route(handlers text[], route_topic text, route_type text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
  ids integer[] := ARRAY(SELECT handler_id FROM {schema}.handler_names WHERE name = ANY (handlers));
BEGIN
  -- With another handler's route it is a move, which no running instance has to wait for.
  IF EXISTS (SELECT FROM {schema}.handler_routes r JOIN {schema}.handler_names n USING (handler_id)
      WHERE (topic, event_type) = (route_topic, route_type) AND state = 'current' AND handler_id <> ALL (ids)
        AND n.services && ARRAY(SELECT unnest(services) FROM {schema}.handler_names WHERE name = ANY (handlers))) THEN
    RETURN true;
  END IF;
  INSERT INTO {schema}.announced_routes (handler_id, topic, event_type, inbox_id)
  SELECT id, route_topic, route_type, coalesce((
    SELECT inbox_id FROM {schema}.handler_routes WHERE handler_id = id AND topic = route_topic AND state <> 'dropped'
    ORDER BY inbox_id <> id, inbox_id LIMIT 1), id)
  FROM {schema}.handlers WHERE id = ANY (ids) AND (id, route_topic, route_type) NOT IN (
    SELECT handler_id, topic, event_type FROM {schema}.handler_routes
    UNION ALL SELECT handler_id, topic, event_type FROM {schema}.announced_routes);
  RETURN NOT EXISTS (SELECT FROM {schema}.announced_routes WHERE written_in = pg_current_xact_id());
END $$;

COMMENT ON TABLE {schema}.service_versions IS 'Private to Tailrace: the sets of routes that each service has run with.';
COMMENT ON TABLE {schema}.handler_routes IS 'Private to Tailrace: the routes that any version of a handler has had.';
COMMENT ON TABLE {schema}.announced_routes IS 'Private to Tailrace: the routes of a version that has yet to register.';
COMMENT ON TABLE {schema}.skipped_types IS 'Private to Tailrace: the messages that handlers had no route for.';

REVOKE ALL ON FUNCTION {schema}.announce_route FROM PUBLIC;
CALL {schema}.grant_to_holders('EXECUTE ON FUNCTION announce_route', 'EXECUTE', 'publish');
CALL {schema}.grant_to_holders('SELECT, INSERT ON service_versions', 'INSERT', 'inbox');
CALL {schema}.grant_to_holders('SELECT, INSERT, UPDATE ON handler_routes, skipped_types', 'INSERT', 'inbox');
CALL {schema}.grant_to_holders('SELECT, DELETE ON announced_routes', 'INSERT', 'inbox');
CALL {schema}.grant_to_holders('SELECT ON handler_routes, skipped_types', 'SELECT', 'lease');
CALL {schema}.grant_to_holders('SELECT ON announced_routes', 'INSERT', 'outbox_failures');
