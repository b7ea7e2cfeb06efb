package store

import "github.com/lib/pq"

// ServerSettings is one row: what decides whether a commit lasts.
func ServerSettings() Query {
	return query(`
		SELECT pg_is_in_recovery() AS standby, current_setting('fsync')::boolean AS fsync,
			current_setting('full_page_writes')::boolean AS full_page_writes, current_setting('synchronous_commit') AS synchronous_commit,
			coalesce(current_setting('neon.timeline_id', true), '') <> '' AS neon,
			current_setting('synchronous_standby_names') AS synchronous_standbys,
			EXISTS (SELECT FROM pg_catalog.pg_replication_slots WHERE slot_type = 'logical' AND NOT temporary) AS logical_slots,
			(SELECT count(*) FROM pg_catalog.pg_replication_slots WHERE slot_type = 'physical') AS standby_slots,
			ARRAY(SELECT DISTINCT quote_ident(r.rolname) FROM pg_catalog.pg_db_role_setting s JOIN pg_catalog.pg_roles r ON r.oid = s.setrole
				WHERE s.setdatabase IN (0, (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database()))
					AND EXISTS (SELECT FROM unnest(s.setconfig) c WHERE c ~* '^synchronous_commit=(off|false|no|0)$')) AS hasty_roles,
			ARRAY(SELECT oid::regclass::text FROM pg_catalog.pg_class
				WHERE relnamespace = to_regnamespace('{schema}') AND relkind = 'r' AND relpersistence <> 'p'
					AND relname <> 'era') AS unlogged`) // era is meant to be emptied by a crash
}

// MissingPrivileges lists those of privileges that the current role does not have. Each
// is a verb and a table, sequence or function, as in "SELECT lease".
func MissingPrivileges(privileges []string) Query {
	return query(`
		WITH asked AS (SELECT r, n, split_part(r, ' ', 1) AS privilege, split_part(r, ' ', 2) AS object FROM unnest($1::text[]) WITH ORDINALITY AS a (r, n))
		SELECT r AS privilege FROM asked WHERE NOT EXISTS (
			SELECT FROM pg_catalog.pg_class c WHERE c.relnamespace = to_regnamespace('{schema}') AND c.relname = object AND CASE
				WHEN privilege = 'EXECUTE' THEN false
				WHEN c.relkind = 'S' THEN has_sequence_privilege(c.oid, privilege)
				WHEN privilege = 'DELETE' THEN has_table_privilege(c.oid, privilege)
				ELSE has_any_column_privilege(c.oid, privilege) END
			UNION ALL
			SELECT FROM pg_catalog.pg_proc p WHERE p.pronamespace = to_regnamespace('{schema}') AND p.proname = object
				AND privilege = 'EXECUTE' AND has_function_privilege(p.oid, 'EXECUTE'))
		ORDER BY n`, pq.StringArray(privileges))
}

// RoleState is one row: who is connected, and the functions that act for the
// owner and that anyone may call.
func RoleState() Query {
	return query(`
		SELECT current_user AS role, has_schema_privilege(to_regnamespace('{schema}')::oid, 'USAGE') AS has_schema,
			ARRAY(SELECT proname::text FROM pg_catalog.pg_proc WHERE pronamespace = to_regnamespace('{schema}') AND prosecdef
				AND has_function_privilege('public', oid, 'EXECUTE') ORDER BY 1) AS open_functions`)
}

// Churn describes the tables whose rows come and go.
func Churn() Query {
	return query(`
		SELECT c.oid::regclass::text AS table, s.n_live_tup AS live, s.n_dead_tup AS dead, pg_relation_size(c.oid) AS bytes,
			current_setting('autovacuum')::boolean AND coalesce((
				SELECT option_value::boolean FROM pg_options_to_table(c.reloptions) WHERE option_name = 'autovacuum_enabled'), true) AS autovacuum
		FROM pg_catalog.pg_class c JOIN pg_catalog.pg_stat_all_tables s ON s.relid = c.oid
		WHERE c.relnamespace = to_regnamespace('{schema}') AND c.relname IN ('outbox_events', 'inbox') ORDER BY 1`)
}

// OldestSnapshot is the session that has kept vacuum from its work longest, of
// those that the current role may see.
func OldestSnapshot() Query {
	return query(`
		SELECT pid, date_part('epoch', now() - xact_start) AS age FROM pg_catalog.pg_stat_activity
		WHERE datname = current_database() AND backend_type = 'client backend' AND xact_start IS NOT NULL
			AND (backend_xmin IS NOT NULL OR backend_xid IS NOT NULL)
		ORDER BY xact_start LIMIT 1`)
}

// OldestKept is one row: the seconds since history's first day ended, and since
// the inbox's oldest resolved row was resolved.
func OldestKept() Query {
	return query(`
		SELECT (SELECT date_part('epoch', now() - (min(day) + 1)::timestamptz) FROM {schema}.kept_days() AS day) AS history,
			(SELECT date_part('epoch', now() - min(resolved_at)) FROM {schema}.inbox WHERE resolved_at IS NOT NULL) AS inbox`)
}
