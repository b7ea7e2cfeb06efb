-- Lock first the tables that publishers do not use: only Tailrace's own work waits
-- behind these locks, so they can take longer. Every later lock has the short timeout.
SET LOCAL lock_timeout = '5s';
LOCK TABLE {schema}.lease, {schema}.debezium, {schema}.history_days, {schema}.handlers, {schema}.inbox;
SET LOCAL lock_timeout = '500ms';

-- Grants new_privileges, such as 'SELECT ON lease', to each role that was granted
-- old_privilege on old_object: a table, any of its columns, or a function. So a role
-- keeps working with no new grants. The end of this migration drops it.
CREATE PROCEDURE {schema}.grant_to_holders(new_privileges text, old_privilege text, old_object text)
LANGUAGE plpgsql SET search_path = {schema}, pg_temp
AS $$
DECLARE
  holder oid;
BEGIN
  IF to_regclass(old_object) IS NULL AND to_regproc(old_object) IS NULL THEN
    RAISE 'tailrace: the schema has no table or function %', old_object;
  END IF;
  FOR holder IN
    SELECT DISTINCT grantee FROM (
      SELECT coalesce(relacl, acldefault('r', relowner)) FROM pg_class WHERE oid = to_regclass(old_object)
      UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = to_regclass(old_object)
      UNION ALL SELECT coalesce(proacl, acldefault('f', proowner)) FROM pg_proc WHERE oid = to_regproc(old_object)
    ) lists (acl), aclexplode(acl)
    WHERE privilege_type = old_privilege
  LOOP
    EXECUTE format('GRANT %s TO %s', new_privileges, CASE holder WHEN 0 THEN 'PUBLIC' ELSE holder::regrole::text END);
  END LOOP;
END $$;
