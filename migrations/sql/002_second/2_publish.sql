-- Publishing from SQL counts headers as Go does, and takes an id.

-- UUID version 7: ids that grow with time keep the indexes on them cheap.
CREATE FUNCTION {schema}.new_event_id() RETURNS text LANGUAGE sql
RETURN (lpad(to_hex((extract(epoch FROM clock_timestamp()) * 1000)::bigint), 12, '0')
        || '7' || substr(replace(gen_random_uuid()::text, '-', ''), 14))::uuid::text;

-- Refuses what the Go publisher does; a test holds the two together. It returns the
-- headers that have no column of their own.
CREATE FUNCTION {schema}.check_event(
  topic text, aggregate_type text, aggregate_id text, event_type text, payload bytea, content_type text, headers jsonb
) RETURNS jsonb
LANGUAGE plpgsql
AS $$
DECLARE
  setting     text := nullif(current_setting('tailrace.max_payload_bytes', true), '');
  max_payload integer := CASE WHEN setting IS NULL THEN 1000000
                           WHEN setting ~ '^ *[0-9]+ *$' THEN least(setting::numeric, 33554432) END;
  header      record;
  own         jsonb;
  count       integer := 0;
  size        bigint := 0;
  problem     text;
BEGIN
  problem := CASE
    WHEN max_payload IS NULL THEN
      format('tailrace.max_payload_bytes is %L: set it to a number of bytes, in digits alone', left(setting, 40))
    WHEN topic IS NULL OR topic !~ '^[A-Za-z0-9._-]+$' OR length(topic) > 249 OR topic IN ('.', '..') THEN
      format('topic %L is not legal: use 1 to 249 letters, digits, dots, underscores and hyphens, and not "." or ".."',
        left(topic, 260))
    WHEN octet_length(payload) > max_payload THEN
      format('the payload has %s bytes, over the limit of %s: publish a reference to the data, or raise tailrace.max_payload_bytes',
        octet_length(payload), max_payload)
    WHEN aggregate_id = '' THEN 'aggregate_id is empty: pass NULL for an event with no key and no order'
    WHEN octet_length(aggregate_id) > 1024 THEN 'aggregate_id is over 1024 bytes: use a shorter key'
    WHEN octet_length(aggregate_type) > 255 THEN 'aggregate_type is over 255 bytes: use a shorter name'
    WHEN octet_length(event_type) > 255 THEN 'event_type is over 255 bytes: use a shorter name'
    WHEN octet_length(content_type) > 255 THEN 'content_type is over 255 bytes: use a shorter one'
    WHEN jsonb_typeof(headers) NOT IN ('object', 'null') THEN 'headers is not a JSON object: write {"name": "value"}'
  END;

  IF problem IS NULL AND jsonb_typeof(headers) = 'object' THEN
    FOR header IN SELECT key, value FROM jsonb_each(jsonb_strip_nulls(headers)) LOOP
      count := count + 1;
      size := size + octet_length(header.key) + octet_length(header.value #>> '{}');
      problem := CASE
        WHEN count > 1000 THEN 'there are over 1000 headers: move data into the payload'
        WHEN size > 32768 THEN 'the headers are over 32768 bytes: move data into the payload'
        WHEN header.key = '' THEN 'a header has no name: name it'
        WHEN lower(header.key) IN ('_watermill_message_uuid', 'content-type', 'ce_id', 'ce_type', 'ce_source',
            'ce_specversion', 'ce_time', 'ce_aggregatetype', 'ce_sequence', 'tailrace_headers') THEN
          format('header %L is reserved: Tailrace sets it, so use another name', header.key)
        WHEN jsonb_typeof(header.value) IN ('object', 'array') THEN
          format('header %L is not a string, number or boolean: pass it as a string', header.key)
        WHEN header.key IN ('correlation_id', 'causation_id', 'traceparent') AND octet_length(header.value #>> '{}') > 255 THEN
          format('header %L is over 255 bytes: use a shorter value', header.key)
      END;
      EXIT WHEN problem IS NOT NULL;
      CONTINUE WHEN header.key IN ('correlation_id', 'causation_id', 'traceparent');
      own := coalesce(own, '{}') || jsonb_build_object(header.key, header.value #>> '{}');
    END LOOP;
  END IF;

  IF problem IS NOT NULL THEN
    RAISE invalid_parameter_value USING MESSAGE = 'tailrace: ' || problem;
  END IF;
  RETURN own;
END $$;

-- The id that a caller gave, or else a new one.
CREATE FUNCTION {schema}.event_id(id text) RETURNS text
LANGUAGE plpgsql
AS $$
BEGIN
  IF id = '' OR octet_length(id) > 255 THEN
    RAISE invalid_parameter_value USING MESSAGE = 'tailrace: id is empty or over 255 bytes: pass a shorter one, or NULL for a new one';
  END IF;
  RETURN coalesce(id, {schema}.new_event_id());
END $$;

-- With two functions of one name, a GRANT would have to list the arguments. To drop the old
-- ones would fail the statements that are running them, and a user's view that calls one.
ALTER FUNCTION {schema}.publish RENAME TO publish_v1;
ALTER FUNCTION {schema}.publish_bytes RENAME TO publish_bytes_v1;

CREATE FUNCTION {schema}.publish_bytes(
  topic text, aggregate_type text, aggregate_id text, event_type text,
  payload bytea, content_type text, headers jsonb DEFAULT NULL, id text DEFAULT NULL
) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
  own    jsonb := {schema}.check_event(topic, aggregate_type, aggregate_id, event_type, payload, content_type, headers);
  new_id text := CASE WHEN id IS NULL THEN {schema}.new_event_id() ELSE {schema}.event_id(id) END;
BEGIN
  INSERT INTO {schema}.outbox_events (id, topic, aggregate_type, aggregate_id, event_type, content_type,
    correlation_id, causation_id, traceparent, headers, payload)
  VALUES (new_id, topic, nullif(aggregate_type, ''), aggregate_id, nullif(event_type, ''), nullif(content_type, ''),
    nullif(headers ->> 'correlation_id', ''), nullif(headers ->> 'causation_id', ''),
    nullif(headers ->> 'traceparent', ''), own, payload);
  RETURN new_id;
END $$;

CREATE FUNCTION {schema}.publish(
  topic text, aggregate_type text, aggregate_id text, event_type text, payload jsonb, headers jsonb DEFAULT NULL, id text DEFAULT NULL
) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
  RETURN {schema}.publish_bytes(topic, aggregate_type, aggregate_id, event_type,
    convert_to(payload::text, 'UTF8'), CASE WHEN payload IS NOT NULL THEN 'application/json' END, headers, id);
END $$;

REVOKE ALL ON FUNCTION {schema}.new_event_id, {schema}.event_id, {schema}.check_event, {schema}.publish_bytes, {schema}.publish FROM PUBLIC;
CALL {schema}.grant_to_holders('EXECUTE ON FUNCTION publish', 'EXECUTE', 'publish_v1');
CALL {schema}.grant_to_holders('EXECUTE ON FUNCTION publish_bytes', 'EXECUTE', 'publish_bytes_v1');

-- A grant on an old function would outlast a REVOKE on the new one, so it stays only where something needs it.
DO $do$
DECLARE
  statement text;
BEGIN
  FOR statement IN
    SELECT format('REVOKE ALL ON FUNCTION %s FROM %s CASCADE', p.oid::regprocedure, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
    FROM pg_proc p, aclexplode(proacl)
    WHERE p.oid IN ('{schema}.publish_v1'::regproc, '{schema}.publish_bytes_v1'::regproc) AND grantee <> proowner
      AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_proc'::regclass AND refobjid = p.oid)
  LOOP
    EXECUTE statement;
  END LOOP;
END $do$;
