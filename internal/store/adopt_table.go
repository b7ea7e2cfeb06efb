package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lib/pq"
)

// Mistake is why a table cannot be adopted as it was described. It names the fix.
type Mistake string

func (m Mistake) Error() string { return string(m) }

func mistake(format string, args ...any) error { return Mistake(fmt.Sprintf(format, args...)) }

// ForeignTable is a table outside Tailrace's schema.
type ForeignTable struct {
	// Name is quoted as needed, and has its schema.
	Name    string
	Schema  string
	Bare    string
	Owned   bool
	Columns []Column
	// Partition is set for a partition of another table.
	Partition bool
	// Inherited is set if other tables inherit from it, other than as partitions.
	Inherited bool
}

// Column is a column of a [ForeignTable].
type Column struct {
	Name    string
	Type    string
	Enum    bool
	NotNull bool
	// InKey is set for a column of the primary key, and Partitions for one of a partition key.
	InKey      bool
	Partitions bool
	// Checks are the constraints on this column alone, and JointChecks those on it and others.
	Checks, JointChecks []string
	// InPolicy is set if a policy of row security reads it.
	InPolicy bool
}

// Quoted is the column's name in SQL.
func (c Column) Quoted() string { return pq.QuoteIdentifier(c.Name) }

func (c Column) isNamed(sql string) bool { return sql == c.Quoted() || strings.ToLower(sql) == c.Name }

// Variable is the type of a variable that stands for the column. Migration tools replace
// an enum's type to change it, and a function that named the old one would fail.
func (c Column) Variable() string {
	if c.Enum {
		return "text"
	}
	return c.Type
}

// column returns the first that has one of names, in any letter case and with any
// underscores, or else the zero Column.
func (t ForeignTable) column(names ...string) Column {
	for _, name := range names {
		if i := slices.IndexFunc(t.Columns, func(c Column) bool { return squeezed(c.Name) == name }); i >= 0 {
			return t.Columns[i]
		}
	}
	return Column{}
}

func squeezed(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

// named is column as SQL, or "".
func (t ForeignTable) named(names ...string) string {
	if c := t.column(names...); c.Name != "" {
		return c.Quoted()
	}
	return ""
}

func (t ForeignTable) has(names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return t.named(name) == "" })
}

// key returns the columns by which a row is found again.
func (t ForeignTable) key() []Column {
	key := slices.DeleteFunc(slices.Clone(t.Columns), func(c Column) bool { return !c.InKey })
	if id := t.column("id"); len(key) == 0 && id.NotNull {
		return []Column{id}
	}
	return key
}

// FindTables lists the tables that name can stand for: those that were created with just
// that name if there are any, and otherwise those that it names in SQL or in another letter
// case. One on the search path hides the others.
func (a *Adoptions) FindTables(ctx context.Context, name string) (tables []ForeignTable, err error) {
	err = a.db.Report(ctx, Timeout, func(ctx context.Context, r *Report) error {
		found, err := Rows[struct{ OID int64 }](ctx, r, query(`
			SELECT oid::bigint FROM (
				SELECT c.oid, rank() OVER (ORDER BY $1 = ANY (spellings) DESC, $1 = lower($1) OR lower($1) = ANY (spellings) DESC,
					pg_table_is_visible(c.oid) DESC) AS place
				FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace,
					LATERAL (SELECT array_agg(s || t) AS spellings
						FROM unnest(ARRAY['', nspname || '.', '"' || replace(nspname, '"', '""') || '".']) s,
							unnest(ARRAY[relname::text, '"' || replace(relname, '"', '""') || '"']) t) names
				WHERE relkind IN ('r', 'p') AND relpersistence <> 't' AND nspname NOT IN ($2, 'pg_catalog', 'information_schema')
					AND lower($1) IN (SELECT lower(unnest(spellings)))) ranked
			WHERE place = 1 ORDER BY oid`, name, a.db.schema).by(byScan))
		if err != nil {
			return err
		}
		// Types and constraints are then spelled with their schemas.
		if _, err := r.tx.ExecContext(ctx, pinnedPath); err != nil {
			return err
		}
		for _, f := range found {
			t, err := Row[ForeignTable](ctx, r, describeTable(f.OID))
			if err != nil {
				return err
			}
			tables = append(tables, t)
		}
		return nil
	})
	slices.SortFunc(tables, func(a, b ForeignTable) int { return cmp.Compare(a.Name, b.Name) })
	return tables, err
}

const pinnedPath = `SET LOCAL search_path = pg_catalog, pg_temp`

func describeTable(oid int64) Query {
	return query(`
		SELECT c.oid::regclass::text AS name, nspname AS schema, relname AS bare, pg_has_role(relowner, 'USAGE') AS owned, relispartition AS partition,
			relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid) AS inherited, (
			SELECT json_agg(json_build_object('name', attname, 'type', format_type(atttypid, -1), 'enum', t.typtype = 'e', 'notnull', attnotnull,
				'inkey', EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p' AND attnum = ANY (conkey)),
				'partitions', EXISTS (
					SELECT FROM pg_partition_tree(c.oid) p JOIN pg_attribute k ON k.attrelid = p.relid AND k.attname = a.attname
					JOIN pg_depend d ON (d.classid, d.objid, d.objsubid) = ('pg_class'::regclass, p.relid::oid, k.attnum)
						AND (d.refobjid, d.deptype) = (p.relid::oid, 'i')),
				'inpolicy', EXISTS (SELECT FROM pg_depend d WHERE d.classid = 'pg_policy'::regclass
					AND (d.refclassid, d.refobjid, d.refobjsubid) = ('pg_class'::regclass, c.oid, a.attnum)),
				'checks', ARRAY(SELECT pg_get_expr(conbin, conrelid) FROM pg_constraint WHERE conrelid = c.oid AND contype = 'c' AND conkey = ARRAY[attnum]),
				'jointchecks', ARRAY(SELECT pg_get_expr(conbin, conrelid) FROM pg_constraint WHERE conrelid = c.oid AND contype = 'c'
					AND attnum = ANY (conkey) AND cardinality(conkey) > 1 AND 0 < ALL (conkey)))
				ORDER BY attnum)
			FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) AS columns
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = $1::bigint::oid`, oid).by(byScan)
}
