-- In the database, so that it covers every way to publish: Go, SQL, and a trigger on the read model.
CREATE TRIGGER quiet_in_rebuild BEFORE INSERT ON {schema}.outbox_events FOR EACH ROW
WHEN (current_setting('tailrace.rebuilding', true) = 'on') EXECUTE FUNCTION {schema}.drop_row();
