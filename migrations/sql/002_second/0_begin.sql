-- Notes the time of the oldest resolved inbox row. The search crosses every expired row
-- that vacuum has not yet taken, so it comes before the locks.
DO $do$ BEGIN
  PERFORM set_config('tailrace.inbox_from', to_json(coalesce(min(resolved_at), now())) #>> '{}', true)
  FROM {schema}.inbox WHERE resolved_at IS NOT NULL AND due_at IS NULL;
END $do$;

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
