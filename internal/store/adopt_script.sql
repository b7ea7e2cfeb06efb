{{- /* The SQL that adopts one table. Its data is a Plan. Names of its own start with tailrace_, where a column's could clash. */ -}}

{{define "variables" -}}
{{range .}}
      {{.Quoted}} {{.Variable}} := tailrace_row.{{.Quoted}};
{{- end}}
{{- end}}

{{define "event" -}}
-- The event that a row stands for. It raises no error, and a block that only reads takes no transaction id.
CREATE OR REPLACE FUNCTION {{.Function}}_event(tailrace_row record, tailrace_new boolean) RETURNS {{.Schema}}.adoption_queue
LANGUAGE plpgsql AS {{.Tag}}
#variable_conflict use_column
DECLARE
  tailrace_event {{.Schema}}.adoption_queue;
  tailrace_flag  text;
BEGIN
  BEGIN
    DECLARE{{template "variables" .EventColumns}}
    BEGIN
{{- range .Fields}}
      tailrace_flag := '{{.Flag}}';
      tailrace_event.{{.Column}} := {{.Value}};
{{- end}}
{{- if .Headers}}
      tailrace_event := {{.Schema}}.with_headers(tailrace_event, tailrace_event.headers);
{{- end}}
      tailrace_flag := NULL;
    END;
  EXCEPTION WHEN OTHERS OR assert_failure THEN
    -- The error's own text may quote the payload.
    tailrace_flag := coalesce(tailrace_flag, 'a column') || ' (SQLSTATE ' || SQLSTATE || ')';
    tailrace_event.payload := convert_to(row_to_json(tailrace_row)::text, 'UTF8');
    tailrace_event.id := coalesce(tailrace_event.id, gen_random_uuid()::text);
    tailrace_event.created_at := coalesce(tailrace_event.created_at, clock_timestamp());
  END;
  tailrace_event.source := {{.Source}};
  RETURN {{.Schema}}.check_adopted(tailrace_event, tailrace_flag);
END {{.Tag}};
{{- end}}

{{define "unsent" -}}
CREATE OR REPLACE FUNCTION {{.Function}}_unsent(tailrace_row record) RETURNS boolean
LANGUAGE plpgsql AS {{.Tag}}
#variable_conflict use_column
BEGIN
  BEGIN
    DECLARE{{template "variables" .MarkColumns}}
    BEGIN
      RETURN ({{.Unsent}}) IS TRUE;
    END;
  EXCEPTION WHEN OTHERS OR assert_failure THEN
    RETURN true;
  END;
END {{.Tag}};
{{- end}}

{{define "mark" -}}
-- Marks a new row as sent. Its event is made after the insert, which ON CONFLICT may yet skip.
CREATE OR REPLACE FUNCTION {{.Function}}_mark() RETURNS trigger
LANGUAGE plpgsql {{if .MarkNeedsPrivileges}}SECURITY DEFINER SET search_path = pg_catalog, pg_temp {{end}}AS {{.Tag}}
#variable_conflict use_column
DECLARE
  tailrace_row    ALIAS FOR NEW;
  tailrace_unsent boolean := true;
BEGIN
  BEGIN
    DECLARE{{template "variables" .MarkColumns}}
    BEGIN
      tailrace_unsent := ({{.Unsent}}) IS TRUE;
{{- if .MarksLate}}
      PERFORM pg_catalog.set_config('tailrace.{{.Name}}_late', 'on', true); -- a check or a policy may refuse the marked row
{{- end}}
      -- Without the trigger that makes its event, a marked row would be lost.
      IF tailrace_unsent AND pg_catalog.current_setting('tailrace.{{.Name}}_late', true) IS DISTINCT FROM 'on'
        AND EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = TG_RELID AND tgname = '{{.Name}}_insert' AND tgenabled IN ('O', 'A'))
      THEN
{{- range .Assignments}}
        tailrace_row.{{.Column.Quoted}} := ({{.Value}});
{{- end}}
      ELSIF tailrace_unsent THEN -- a snapshot from before the adoption does not see that trigger
        PERFORM pg_catalog.set_config('tailrace.{{.Name}}_late', 'on', true);
      END IF;
    END;
  EXCEPTION WHEN OTHERS OR assert_failure THEN
    NULL; -- an event too many is a repeat, and one too few is a loss
  END;
  tailrace_unsent := pg_catalog.set_config('tailrace.{{.Name}}', tailrace_unsent::text, true);
  RETURN tailrace_row;
END {{.Tag}};
{{- end}}

{{define "late" -}}
-- Has the transaction's rows marked after their insert. ON CONFLICT DO UPDATE would copy
-- an early mark to the existing row, which would then never be sent.
CREATE OR REPLACE FUNCTION {{.Function}}_late() RETURNS trigger
LANGUAGE plpgsql AS {{.Tag}}
BEGIN
  PERFORM pg_catalog.set_config('tailrace.{{.Name}}_late', 'on', true);
  RETURN NULL;
END {{.Tag}};
{{- end}}

{{define "publish" -}}
-- Stores a row's event, in the writer's transaction. With an argument, it goes to the takeover's queue.
CREATE OR REPLACE FUNCTION {{.Function}}_publish() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS {{.Tag}}
#variable_conflict use_column
DECLARE
  tailrace_row   ALIAS FOR NEW;
  tailrace_event {{.Schema}}.adoption_queue;
  e              ALIAS FOR tailrace_event;
  number         bigint;
BEGIN
{{- if .Mark}}
  IF TG_OP = 'UPDATE' OR current_setting('tailrace.{{.Name}}_late', true) = 'on' THEN
    IF TG_OP = 'UPDATE' AND (NOT {{.Function}}_unsent(NEW) OR {{.Function}}_unsent(OLD)) THEN
      RETURN NULL;
    END IF;
{{- if not .Deletes}}
    BEGIN
      IF {{.Function}}_unsent(NEW) THEN
        EXECUTE 'UPDATE ONLY ' || TG_RELID::regclass || {{literal (print " AS tailrace_row SET " .Mark " WHERE ctid = $1")}} USING NEW.ctid;
      END IF;
    EXCEPTION WHEN OTHERS OR assert_failure THEN
      NULL; -- the old relay then repeats it
    END;
{{- end}}
  END IF;
{{- if .Deletes}}
  EXECUTE 'DELETE FROM ONLY ' || TG_RELID::regclass || ' WHERE ctid = $1' USING NEW.ctid;
{{- end}}
{{- end}}
{{- if not .Headers}}
  -- The usual row takes a short cut: each expression costs a writer some microseconds.
  BEGIN
    DECLARE{{template "variables" .EventColumns}}
    BEGIN
      tailrace_event := {{.EventRow}};
    END;
  EXCEPTION WHEN OTHERS OR assert_failure THEN
    NULL;
  END;
  IF TG_NARGS = 0 AND ltrim(convert_to(e.topic, 'UTF8'), 'etaoinsrdlcum.-_pfgbvwhykxjqzETAOINSRDLCUMPFGBVWHYKXJQZ0123456789') = '' AND e.topic NOT IN ('.', '..')
    AND greatest(octet_length(e.topic), octet_length(e.id), octet_length(e.aggregate_id), octet_length(e.aggregate_type),
      octet_length(e.event_type), octet_length(e.payload) / 4000) < 250 AND current_setting('tailrace.max_payload_bytes', true) IS NULL
  THEN
    INSERT INTO {{.Schema}}.outbox_events (adopted_row, created_at, id, topic, aggregate_type, aggregate_id, event_type, source, content_type, headers, payload)
    VALUES (e.adopted_row, e.created_at, e.id, e.topic, e.aggregate_type, e.aggregate_id, e.event_type, e.source, e.content_type, e.headers, e.payload);
    RETURN NULL;
  END IF;
{{- end}}
  e := {{.Function}}_event(NEW, true);
  IF current_setting('tailrace.rebuilding', true) = 'on' THEN
    NULL;
  ELSIF TG_NARGS = 0 THEN
    INSERT INTO {{.Schema}}.outbox_events (adopted_row, created_at, id, topic, aggregate_type, aggregate_id, event_type,
      source, content_type, correlation_id, causation_id, traceparent, headers, payload)
    VALUES (e.adopted_row, e.created_at, e.id, e.topic, e.aggregate_type, e.aggregate_id, e.event_type,
      e.source, e.content_type, e.correlation_id, e.causation_id, e.traceparent, e.headers, e.payload) RETURNING seq INTO number;
    IF e.error IS NOT NULL THEN
      INSERT INTO {{.Schema}}.outbox_failures (seq, topic, aggregate_id, error, malformed) VALUES (number, e.topic, e.aggregate_id, e.error, e.malformed);
    END IF;
  ELSE
    e.adoption := '{{.Name}}';
    e.position := nextval({{literal (print .Schema ".outbox_seq")}});
    INSERT INTO {{.Schema}}.adoption_queue VALUES (e.*);
  END IF;
  RETURN NULL;
END {{.Tag}};
{{- end}}

{{define "triggers" -}}
-- The caller has locked the writers out. So no transaction has events both in the queue and past it.
CREATE OR REPLACE FUNCTION {{.Function}}_triggers(relation regclass, argument text) RETURNS void
LANGUAGE plpgsql AS {{.Tag}}
BEGIN
{{- if .Mark}}
  -- Triggers fire in the order of their names, and this one must see what the others have set.
  EXECUTE 'CREATE OR REPLACE TRIGGER zz_{{.Name}}_mark BEFORE INSERT ON ' || relation
    || {{literal (print " FOR EACH ROW EXECUTE FUNCTION " .Function "_mark()")}};
  EXECUTE 'CREATE OR REPLACE TRIGGER {{.Name}}_late BEFORE UPDATE ON ' || relation
    || {{literal (print " FOR EACH STATEMENT EXECUTE FUNCTION " .Function "_late()")}};
  EXECUTE 'CREATE OR REPLACE TRIGGER {{.Name}}_update AFTER UPDATE ON ' || relation
    || ' FOR EACH ROW WHEN (current_setting(''tailrace.adopting'', true) IS DISTINCT FROM ''on'')'
    || {{literal (print " EXECUTE FUNCTION " .Function "_publish(")}} || argument || ')';
{{- end}}
  EXECUTE 'CREATE OR REPLACE TRIGGER {{.Name}}_insert AFTER INSERT ON ' || relation || ' FOR EACH ROW'
{{- if .Mark}}
    || ' WHEN (current_setting(''tailrace.{{.Name}}'', true) IS DISTINCT FROM ''false'')'
{{- end}}
    || {{literal (print " EXECUTE FUNCTION " .Function "_publish(")}} || argument || ')';
END {{.Tag}};
{{- end}}

{{- /* "list", any further conditions and "batches" make one statement, which lists unsent rows. */ -}}
{{define "list"}}
      INSERT INTO {{.Schema}}.adoption_batches
      SELECT '{{.Name}}', -1 - (count(*) OVER () - (n - 1) / {{.Batch}}) * {{.Batch}}, keys
      FROM (SELECT min(n) AS n, jsonb_agg(key ORDER BY n) AS keys FROM (
        SELECT row_number() OVER (ORDER BY {{.Order}}) AS n, {{.RowKey}} AS key FROM {{.Table}} AS tailrace_row
        WHERE ({{.Unsent}}){{if not .Mark}} AND NOT EXISTS (
          SELECT FROM (SELECT adopted_row AS tailrace_key FROM {{.Schema}}.adoption_queue WHERE adoption = '{{.Name}}') queued
          WHERE tailrace_key = {{.RowKey}}){{end}}
{{- end}}

{{define "batches"}}) unsent
      GROUP BY (n - 1) / {{.Batch}}) batches;
{{- end}}

{{define "earlier"}}
        -- Its backlog sorts before the rows that it has queued. If those are deleted, the transactions' ages have to tell.
        AND {{.RowKey}} IN (
          WITH tailrace_queued AS (
            SELECT adopted_row AS key, age(xmin) FROM {{.Schema}}.adoption_queue WHERE adoption = '{{.Name}}' AND position < tailrace_adoption.earlier_end),
          tailrace_rows AS MATERIALIZED (
            SELECT row_number() OVER (ORDER BY {{.Order}}) AS n, {{.RowKey}} AS key, age(xmin) FROM {{.Table}} AS tailrace_row)
          SELECT key FROM tailrace_rows WHERE n <= coalesce((SELECT min(n) - 1 FROM tailrace_rows JOIN tailrace_queued USING (key)),
            (SELECT max(n) FROM tailrace_rows WHERE age > (SELECT min(age) FROM tailrace_queued))))
{{- end}}

{{define "missed"}}{{if not .Mark}}
        -- With no mark, only its event shows that a row has fired the trigger. Rows that are alike could share one, so they all go.
        AND NOT EXISTS (SELECT FROM (
          SELECT min(adopted_row::text)::jsonb AS tailrace_key FROM (
            SELECT (e).adopted_row, (e).id, (e).topic, (e).aggregate_id, sha256((e).payload) AS digest
            FROM (SELECT {{.Function}}_event(tailrace_row, false) AS e FROM {{.Table}} AS tailrace_row WHERE ({{.Unsent}}) OFFSET 0) made
            UNION ALL SELECT NULL, id, topic, aggregate_id, sha256(payload) FROM {{.Schema}}.outbox_events WHERE source = {{.Source}}
            UNION ALL SELECT NULL, id, topic, aggregate_id, sha256(payload) FROM {{.Schema}}.outbox_history WHERE source = {{.Source}}) alike
          GROUP BY id, topic, aggregate_id, digest HAVING count(adopted_row) = 1 AND count(*) > 1) known
          WHERE tailrace_key = {{.RowKey}})
{{- end}}{{end}}

{{define "step" -}}
-- One batch of the takeover. It returns what it waits for, or null.
CREATE OR REPLACE FUNCTION {{.Function}}_step(tailrace_adoption {{.Schema}}.adoptions) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET row_security = off SET jit = off SET lock_timeout = '500ms'
AS {{.Tag}}
#variable_conflict use_column
DECLARE
  tailrace_batch   {{.Schema}}.adoption_batches;
  tailrace_waiting text;
  tailrace_shift   bigint;
BEGIN
  CASE tailrace_adoption.state
  WHEN 'listing' THEN
    IF NOT {{.Schema}}.has_triggers(tailrace_adoption) THEN -- rows that miss them would pass for the backlog
      RETURN 'its triggers, which were dropped or disabled: adopt the table again';
    END IF;
{{- if .HasBacklog}}
    IF tailrace_adoption.earlier_state IS NULL THEN
      {{- template "list" .}}{{template "batches" .}}
    ELSE -- The table is adopted again. Rows that missed the triggers go behind what the last takeover has left.
      PERFORM set_config('enable_nestloop', 'off', true);
      IF tailrace_adoption.earlier_state = 'listing' THEN
        {{- template "list" .}}{{template "earlier" .}}{{template "batches" .}}
      END IF;
      -- That moves down far enough to leave room for them, whose positions are negative too.
      tailrace_shift := tailrace_adoption.earlier_end + 4294967296 - least(0,
        (SELECT min(position) FROM {{.Schema}}.adoption_queue WHERE adoption = '{{.Name}}'),
        (SELECT min(position) FROM {{.Schema}}.adoption_batches WHERE adoption = '{{.Name}}'));
      UPDATE {{.Schema}}.adoption_queue SET position = position - tailrace_shift WHERE adoption = '{{.Name}}' AND position < tailrace_adoption.earlier_end;
      UPDATE {{.Schema}}.adoption_batches SET position = position - tailrace_shift WHERE adoption = '{{.Name}}';
      {{- template "list" .}} AND NOT EXISTS (
          SELECT FROM (SELECT jsonb_array_elements(keys) AS tailrace_key FROM {{.Schema}}.adoption_batches WHERE adoption = '{{.Name}}') listed
          WHERE tailrace_key = {{.RowKey}}){{template "missed" .}}{{template "batches" .}}
    END IF;
{{- end}}
    UPDATE {{.Schema}}.adoptions SET state = 'taking', released_to = NULL, earlier_state = NULL, earlier_end = NULL, backlog = (
      SELECT coalesce(sum(jsonb_array_length(keys)), 0) FROM {{.Schema}}.adoption_batches WHERE adoption = '{{.Name}}') WHERE name = '{{.Name}}';

  WHEN 'taking' THEN
    SELECT * INTO tailrace_batch FROM {{.Schema}}.adoption_batches WHERE adoption = '{{.Name}}' ORDER BY position DESC LIMIT 1;
    IF NOT FOUND THEN
      UPDATE {{.Schema}}.adoptions SET state = 'releasing' WHERE name = '{{.Name}}';
      RETURN NULL;
    END IF;
{{- if .HasBacklog}}
    PERFORM set_config('tailrace.adopting', 'on', true), set_config('enable_seqscan', 'off', true), set_config('enable_mergejoin', 'off', true);
    WITH tailrace_wanted AS (
      SELECT * FROM ROWS FROM (jsonb_to_recordset(tailrace_batch.keys) AS ({{.KeyDefinitions}})) WITH ORDINALITY AS tailrace_keys ({{.KeyAliases}}, tailrace_n)),
{{- if .Mark}}
    -- From the newest down: a relay that skips locked rows must not find later ones.
    tailrace_locked AS MATERIALIZED (
      SELECT tailrace_wanted.* FROM {{.Table}} AS tailrace_row, tailrace_wanted WHERE {{.KeyMatch}} AND ({{.Unsent}})
      ORDER BY tailrace_n DESC FOR NO KEY UPDATE OF tailrace_row),
    tailrace_taken AS (
      {{if .Deletes}}DELETE FROM {{.Table}} AS tailrace_row USING{{else}}UPDATE {{.Table}} AS tailrace_row SET {{.Mark}} FROM{{end}} tailrace_locked WHERE {{.KeyMatch}}
      RETURNING tailrace_n, {{.Function}}_event(tailrace_row, false) AS e)
{{- else}}
    tailrace_taken AS MATERIALIZED (
      SELECT tailrace_n, {{.Function}}_event(tailrace_row, false) AS e FROM {{.Table}} AS tailrace_row, tailrace_wanted WHERE {{.KeyMatch}})
{{- end}}
    INSERT INTO {{.Schema}}.adoption_queue
    SELECT '{{.Name}}', tailrace_batch.position + tailrace_n, (e).adopted_row, (e).created_at, (e).id, (e).topic, (e).aggregate_type,
      (e).aggregate_id, (e).event_type, (e).source, (e).content_type, (e).correlation_id, (e).causation_id, (e).traceparent,
      (e).headers, (e).payload, (e).error, (e).malformed FROM tailrace_taken;
{{- end}}
    DELETE FROM {{.Schema}}.adoption_batches WHERE adoption = '{{.Name}}' AND position = tailrace_batch.position;

  WHEN 'releasing' THEN
    SELECT 'the reader of slot ' || min(slot_name::text) || ' to send the rows from before the adoption' INTO tailrace_waiting
    FROM pg_replication_slots WHERE slot_name = ANY (tailrace_adoption.slots) AND confirmed_flush_lsn < tailrace_adoption.slots_lsn;
    IF tailrace_waiting IS NOT NULL OR {{.Schema}}.release_adopted(tailrace_adoption, {{.Batch}}) >= {{.Batch}} THEN
      RETURN tailrace_waiting;
    END IF;
    tailrace_waiting := {{.Schema}}.lock_writers(tailrace_adoption.relation, 'SHARE ROW EXCLUSIVE');
    IF tailrace_waiting IS NULL AND {{.Schema}}.release_adopted(tailrace_adoption, {{.Batch}}) < {{.Batch}} THEN
      -- To replace them now would hide that rows have been missed.
      IF NOT {{.Schema}}.has_triggers(tailrace_adoption) THEN
        RETURN 'its triggers, which were dropped or disabled: adopt the table again';
      END IF;
      PERFORM {{.Function}}_triggers(tailrace_adoption.relation, '');
      UPDATE {{.Schema}}.adoptions SET state = 'adopted' WHERE name = '{{.Name}}';
    END IF;
  END CASE;
  RETURN tailrace_waiting;
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
  RETURN 'rows that the old relay has locked';
END {{.Tag}};
{{- end}}

{{define "script" -}}
-- Has Tailrace send the rows of an outbox table. Run it as a migration of its own, after "tailrace migrate":
-- the table's writers wait from its last statement until the commit.
-- A running forwarder, or "tailrace adopt", then takes over the unsent rows.

DO {{.Tag}}
BEGIN
  IF EXISTS (SELECT FROM {{.Schema}}.adoptions a WHERE name = '{{.Name}}' AND mapping <> {{literal .JSON}} AND {{.Schema}}.has_triggers(a)) THEN
    RAISE object_not_in_prerequisite_state USING MESSAGE =
      'tailrace: the table is adopted with other flags: run "tailrace adopt" on it with --undo first';
  END IF;
END {{.Tag}};

{{template "event" .}}
{{if .Mark}}
{{template "unsent" .}}

{{template "mark" .}}

{{template "late" .}}
{{end}}
{{template "publish" .}}

{{template "triggers" .}}

{{template "step" .}}

REVOKE ALL ON FUNCTION {{.Functions}} FROM PUBLIC;

DO {{.Tag}}
DECLARE
  target  regclass := {{literal .Table}};
  waiting text;
BEGIN
  IF EXISTS (SELECT FROM {{.Schema}}.debezium) THEN
    RAISE object_not_in_prerequisite_state USING MESSAGE =
      'tailrace: the source debezium would send FAILED events too: run "tailrace debezium disable", and use polling or cdc';
  END IF;
  EXECUTE {{literal (print "GRANT EXECUTE ON FUNCTION " .Function "_step TO ")}}
    || (SELECT relowner::regrole FROM pg_class WHERE oid = {{literal (print .Schema ".adoptions")}}::regclass);
  IF (SELECT {{.Schema}}.has_triggers(a) FROM {{.Schema}}.adoptions a WHERE name = '{{.Name}}' FOR UPDATE) THEN
    RETURN;
  END IF;
{{- if .Offsets}}

  -- Keep the old relay's position under another name, and move the relay past every row.
  PERFORM set_config('lock_timeout', '5s', true);
  INSERT INTO {{.Offsets}} (consumer_group, offset_acked, last_processed_transaction_id) VALUES ({{literal .Group}}, 0, '0') ON CONFLICT DO NOTHING;
  INSERT INTO {{.Offsets}} (consumer_group, offset_acked, last_processed_transaction_id)
  SELECT {{.SavedGroup}}, offset_acked, last_processed_transaction_id FROM {{.Offsets}} WHERE consumer_group = {{literal .Group}} FOR UPDATE
  ON CONFLICT DO NOTHING;
  UPDATE {{.Offsets}} SET last_processed_transaction_id = '9223372036854775807' WHERE consumer_group = {{literal .Group}};
{{- end}}

  FOR attempt IN 1..5 LOOP
    PERFORM pg_sleep(least(attempt - 1, 1));
    waiting := {{.Schema}}.lock_writers(target, 'SHARE ROW EXCLUSIVE');
    EXIT WHEN waiting IS NULL;
  END LOOP;
  IF waiting IS NOT NULL THEN
    RAISE lock_not_available USING MESSAGE = format('tailrace: cannot adopt the table beside %s: try again', waiting);
  END IF;
  PERFORM {{.Function}}_triggers(target, 'queue');
  INSERT INTO {{.Schema}}.adoptions AS a (name, relation, table_name, source, mapping, state, slots, slots_lsn)
  VALUES ('{{.Name}}', target, {{literal .Table}}, {{.Source}},
    {{literal .JSON}}, 'listing', {{literal .SlotArray}}, pg_current_wal_insert_lsn())
  ON CONFLICT (name) DO UPDATE SET relation = target, source = excluded.source, mapping = excluded.mapping, state = 'listing',
    adopted_at = now(), slots_lsn = excluded.slots_lsn, earlier_state = coalesce(a.earlier_state, a.state),
    earlier_end = coalesce(a.earlier_end, nextval({{literal (print .Schema ".outbox_seq")}}));
  INSERT INTO {{.Schema}}.audit (actor, action, target, reason, changed)
  VALUES ({{literal .Audit.Actor}}, 'adopt', {{literal .Audit.Target}}, {{literal .Audit.Reason}}, 1);
END {{.Tag}};
{{end}}
