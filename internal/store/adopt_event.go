package store

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// of returns an expression as the script has it. A plain column is read from the row.
func (p *Plan) of(expression string) string {
	if i := slices.IndexFunc(p.table.Columns, func(c Column) bool { return c.isNamed(expression) }); i >= 0 {
		return "tailrace_row." + p.table.Columns[i].Quoted()
	}
	return "(" + cmp.Or(expression, "NULL") + ")"
}

// EventColumns are those that the event's other expressions may use. With a variable for
// each, PL/pgSQL evaluates an expression without running a query.
func (p *Plan) EventColumns() []Column {
	return p.columnsIn(slices.DeleteFunc([]string{p.Topic, p.Key, p.AggregateType, p.Type, p.ID, p.Payload, p.Headers, p.Time},
		func(expression string) bool { return p.of(expression)[0] != '(' }))
}

// MarkColumns is EventColumns for finding and marking an unsent row.
func (p *Plan) MarkColumns() []Column { return p.columnsIn(p.markExpressions()) }

func (p *Plan) markExpressions() []string {
	expressions := []string{p.Unsent}
	for _, a := range p.Assignments {
		expressions = append(expressions, a.Value)
	}
	return expressions
}

// MarkNeedsPrivileges is false if the mark names nothing outside pg_catalog, which takes a dot.
// It then runs as the writer, which spares each row two changes of the search path.
func (p *Plan) MarkNeedsPrivileges() bool {
	return strings.Contains(strings.Join(p.markExpressions(), " "), ".")
}

// MarksLate is true if a row could be refused for its mark alone. Rows are then marked after
// their insert, where that cannot fail the writer.
func (p *Plan) MarksLate() bool {
	return slices.ContainsFunc(p.Assignments, func(a Assignment) bool { return a.Column.InPolicy || len(a.Column.JointChecks) > 0 })
}

func (p *Plan) columnsIn(expressions []string) []Column {
	all := strings.ToLower(strings.ReplaceAll(strings.Join(expressions, " "), `""`, `"`))
	return slices.DeleteFunc(slices.Clone(p.table.Columns), func(c Column) bool { return !strings.Contains(all, strings.ToLower(c.Name)) })
}

// Field is a column of an event, with its SQL and the flag that this comes from.
type Field struct{ Flag, Column, Value string }

// Fields come in the order that keeps most of an event whose later expression fails: with
// its topic and key, it holds back the rest of that key.
func (p *Plan) Fields() []Field { return p.fields("tailrace_new") }

// fields takes the SQL for whether the row is being written just now.
func (p *Plan) fields(isNew string) []Field {
	text := func(expression string) string { return "nullif(" + p.of(expression) + "::text, '')" }
	id := text(p.ID)
	eventID := fmt.Sprintf("CASE WHEN translate(%s, '-0123456789', '') = '' THEN %s || ':' ELSE '' END || %[1]s", id, p.Source())
	if p.Layout == LayoutWatermill { // it is the message's UUID, which the old consumers read
		eventID = id
	}
	payload, contentType := "convert_to("+p.of(p.Payload)+"::text, 'UTF8')", "NULL::text"
	if p.payloadType == "bytea" {
		payload = p.of(p.Payload)
	} else if strings.HasPrefix(p.payloadType, "json") {
		contentType = "'application/json'::text"
	}
	headers := "jsonb_build_object('id', " + id + ", 'eventType', " + text(p.Type) + ")"
	switch {
	case p.Headers == "":
		headers = "jsonb_strip_nulls(" + headers + ")"
	case p.Headers == p.table.named("headers"): // the column adds to them
		headers += " || coalesce(nullif(" + p.of(p.Headers) + "::jsonb, 'null'), '{}')"
	default:
		headers = p.of(p.Headers) + "::jsonb"
	}
	return []Field{
		{"the primary key", "adopted_row", p.RowKey()},
		{"--topic-sql", "topic", text(p.Topic)},
		{"--key", "aggregate_id", text(p.Key)},
		{"--aggregate-type", "aggregate_type", text(p.AggregateType)},
		{"--type", "event_type", text(p.Type)},
		{"--id", "id", "coalesce(" + eventID + ", gen_random_uuid()::text)"},
		{"--time", "created_at", p.createdAt(isNew)},
		{"--payload", "content_type", contentType},
		{"--payload", "payload", payload},
		{"--headers", "headers", headers},
	}
}

// EventRow is a new row's Fields as one value of the type adoption_queue.
func (p *Plan) EventRow() string {
	values := map[string]string{"source": p.Source()}
	for _, f := range p.fields("true") {
		values[f.Column] = f.Value
	}
	var row []string
	for column := range strings.FieldsSeq(`adoption position adopted_row created_at id topic aggregate_type aggregate_id event_type
		source content_type correlation_id causation_id traceparent headers payload error malformed`) {
		row = append(row, cmp.Or(values[column], "NULL"))
	}
	return "ROW(\n        " + strings.Join(row, ",\n        ") + ")::" + p.Schema + ".adoption_queue"
}

// createdAt is never in the future: the forwarder takes it that no event was sent before it.
func (p *Plan) createdAt(isNew string) string {
	if p.Time == "" {
		return "clock_timestamp()"
	}
	time := p.of(p.Time)
	if p.timeType == zonelessTime { // a JVM gives its session its own zone
		time = fmt.Sprintf("CASE WHEN %[3]s AND localtimestamp - %[1]s BETWEEN '-10 minutes' AND '10 minutes' "+
			"THEN %[1]s::timestamptz ELSE %[1]s AT TIME ZONE %[2]s END", time, literal(p.TimeZone), isNew)
	}
	return "greatest(least(" + time + ", clock_timestamp()), 'epoch')"
}
