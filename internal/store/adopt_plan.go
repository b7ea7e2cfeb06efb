package store

import (
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"text/template"

	"github.com/tailrace-go/tailrace/internal/header"
)

// AdoptionBatch is how many rows one transaction of a takeover moves.
const AdoptionBatch = 2000

//go:embed adopt_script.sql
var adoptionTemplates string

// Plan is a table with its mapping, and the data of adopt_script.sql.
type Plan struct {
	Mapping
	// Name is that of the adoption. Schema and Table are SQL.
	Name, Schema, Table string
	Audit               AuditEntry
	Assignments         []Assignment
	Warnings            []string

	table                 ForeignTable
	payloadType, timeType string
}

// Assignment is one column's part of a mark.
type Assignment struct {
	Column Column
	Value  string
}

// adoptionName is the same wherever the table has that name, so that printed SQL suits every copy of a database.
func adoptionName(table string) string {
	return fmt.Sprintf("tailrace_%.6x", sha256.Sum256([]byte(table)))
}

// Script is the SQL that adopts the table.
func (p *Plan) Script() (string, error) { return p.render("script") }

func (p *Plan) render(name string) (string, error) {
	templates, err := template.New("").Funcs(template.FuncMap{"literal": literal}).Parse(adoptionTemplates)
	if err != nil {
		return "", err
	}
	var sql strings.Builder
	err = templates.ExecuteTemplate(&sql, name, p)
	return sql.String(), err
}

// Batch is for the script.
func (*Plan) Batch() int { return AdoptionBatch }

// SavedGroup is for the script.
func (*Plan) SavedGroup() string { return savedGroup }

// Deletes reports whether the old relay deletes a row that it has sent.
func (p *Plan) Deletes() bool { return strings.EqualFold(p.Mark, "delete") }

// HasBacklog is false if no row that is there already can be unsent.
func (p *Plan) HasBacklog() bool { return p.Unsent != "false" }

// Function is the prefix of the table's functions.
func (p *Plan) Function() string { return p.Schema + "." + p.Name }

// Functions lists them.
func (p *Plan) Functions() string {
	suffixes := []string{"_event", "_publish", "_triggers", "_step"}
	if p.Mark != "" {
		suffixes = append(suffixes, "_unsent", "_mark", "_late")
	}
	return p.Function() + strings.Join(suffixes, ", "+p.Function())
}

// JSON is the mapping, as it is stored.
func (p *Plan) JSON() (string, error) {
	encoded, err := json.Marshal(p.Mapping)
	return string(encoded), err
}

// SlotArray is the slots as an array's text. Their names need no quotes.
func (p *Plan) SlotArray() string { return "{" + strings.Join(p.Slots, ",") + "}" }

// Tag is a dollar quote that nothing in the script contains.
func (p *Plan) Tag() string {
	all, tag := fmt.Sprint(p.Mapping, p.Schema, p.table, p.Audit), "$body"
	for strings.Contains(all, tag) {
		tag += "_"
	}
	return tag + "$"
}

// Source is the SQL for the events' ce_source, which no other table's events have, in any database.
func (p *Plan) Source() string {
	return fmt.Sprintf(`(%s || %s.default_service() || %s)`, literal(header.AdoptedScheme), p.Schema,
		literal("/"+url.PathEscape(p.table.Schema)+"."+url.PathEscape(p.table.Bare)))
}

// RowKey is the SQL for the key of tailrace_row, as a JSON object.
func (p *Plan) RowKey() string {
	return "jsonb_build_object(" + p.eachKey(", ", func(_ int, c Column) string { return literal(c.Name) + ", tailrace_row." + c.Quoted() }) + ")"
}

// KeyDefinitions is the columns of such an object.
func (p *Plan) KeyDefinitions() string {
	return p.eachKey(", ", func(_ int, c Column) string { return c.Quoted() + " " + c.Type })
}

// KeyAliases renames them, so that a name in an expression means the table's column.
func (p *Plan) KeyAliases() string {
	return p.eachKey(", ", func(i int, _ Column) string { return fmt.Sprint("tailrace_key", i) })
}

// KeyMatch joins those to tailrace_row.
func (p *Plan) KeyMatch() string {
	return p.eachKey(" AND ", func(i int, c Column) string { return fmt.Sprintf("tailrace_row.%s = tailrace_key%d", c.Quoted(), i) })
}

func (p *Plan) eachKey(separator string, part func(int, Column) string) string {
	var parts []string
	for i, c := range p.table.key() {
		parts = append(parts, part(i, c))
	}
	return strings.Join(parts, separator)
}

// assignmentsOf reads the SET list of an UPDATE.
func (t ForeignTable) assignmentsOf(list string) (assignments []Assignment, err error) {
	for _, part := range splitOutside(list, ',') {
		sides := splitOutside(part, '=')
		name := strings.TrimSpace(sides[0])
		i := slices.IndexFunc(t.Columns, func(c Column) bool { return c.isNamed(name) })
		if i < 0 || len(sides) < 2 {
			return nil, mistake(`%q does not set a column of %s: write "column = value", with commas between several, or "delete"`, part, t.Name)
		}
		assignments = append(assignments, Assignment{t.Columns[i], strings.TrimSpace(strings.Join(sides[1:], "="))})
	}
	return assignments, nil
}

// splitOutside splits SQL at each separator that is outside quotes and brackets.
func splitOutside(sql string, separator byte) (parts []string) {
	var quote byte
	depth, start := 0, 0
	for i := range len(sql) {
		switch c := sql[i]; {
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '\'' || c == '"':
			quote = c
		case c == '(' || c == '[':
			depth++
		case c == ')' || c == ']':
			depth--
		case c == separator && depth == 0:
			parts, start = append(parts, sql[start:i]), i+1
		}
	}
	return append(parts, sql[start:])
}
