package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lib/pq"
)

// Mapping says how a table's rows become events. Most fields are SQL, and admin.Mapping
// describes them. It is stored, so its JSON names stay.
type Mapping struct {
	Layout        string   `json:"layout,omitempty"`
	Topic         string   `json:"topic,omitempty"`
	Key           string   `json:"key,omitempty"`
	AggregateType string   `json:"aggregate_type,omitempty"`
	Type          string   `json:"type,omitempty"`
	ID            string   `json:"id,omitempty"`
	Payload       string   `json:"payload,omitempty"`
	Headers       string   `json:"headers,omitempty"`
	Time          string   `json:"time,omitempty"`
	TimeZone      string   `json:"time_zone,omitempty"`
	Order         string   `json:"order,omitempty"`
	Unsent        string   `json:"unsent,omitempty"`
	Mark          string   `json:"mark,omitempty"`
	Unmark        string   `json:"unmark,omitempty"`
	Offsets       string   `json:"offsets,omitempty"`
	Group         string   `json:"group,omitempty"`
	Slots         []string `json:"slots,omitempty"`
}

// Over fills the fields that m leaves empty from base.
func (m Mapping) Over(base Mapping) Mapping {
	if m.Mark != "" && m.Mark != base.Mark {
		base.Unmark = "" // it reverses another mark
	}
	if m.Slots == nil || len(m.Slots)+len(base.Slots) == 0 {
		m.Slots = base.Slots
	}
	theirs := base.texts()
	for i, field := range m.texts() {
		*field = cmp.Or(*field, *theirs[i])
	}
	return m
}

// Trimmed is m without the spaces around its fields.
func (m Mapping) Trimmed() Mapping {
	for _, field := range m.texts() {
		*field = strings.TrimSpace(*field)
	}
	return m
}

func (m *Mapping) texts() []*string {
	return []*string{&m.Layout, &m.Topic, &m.Key, &m.AggregateType, &m.Type, &m.ID, &m.Payload, &m.Headers,
		&m.Time, &m.TimeZone, &m.Order, &m.Unsent, &m.Mark, &m.Unmark, &m.Offsets, &m.Group}
}

// TopicNamed is the SQL for a topic that all rows share.
func TopicNamed(name string) string { return literal(name) }

func literal(s string) string { return strings.TrimSpace(pq.QuoteLiteral(s)) }

// The layouts.
const (
	LayoutSpring    = "Spring"
	LayoutPrisma    = "Prisma"
	LayoutDebezium  = "Debezium"
	LayoutWatermill = "Watermill"
	LayoutOther     = "other"
)

const zonelessTime = "timestamp without time zone"

// recognition is the search for a table's layout.
type recognition struct {
	ForeignTable
	tx       Tx
	given    Mapping
	warnings []string
}

// mapping completes what was given, from the table's layout and its columns' names.
func (r *recognition) mapping(ctx context.Context) (m Mapping, err error) {
	switch {
	case r.has("id", "aggregatetype", "aggregateid", "eventtype", "payload", "status", "createdat"):
		m, err = r.spring(ctx)
	case r.has("id", "eventtype", "payload", "processedat", "createdat"):
		m = r.prisma()
	case r.has("offset", "uuid", "payload", "metadata", "transactionid"):
		m, err = r.watermill(ctx)
	case r.isDebeziums():
		m, err = r.debezium(ctx)
	}
	if err != nil {
		return m, err
	}
	m = r.given.Over(m).Over(r.byNames())
	if m.TimeZone == "" {
		err = r.tx.GetContext(ctx, &m.TimeZone, `SELECT current_setting('timezone')`)
	}
	return m, cmp.Or(err, r.checkComplete(m))
}

func (r *recognition) byNames() Mapping {
	m := Mapping{
		Layout: LayoutOther, ID: r.named("id"), Topic: r.named("topic"), Key: r.named("aggregateid", "key", "messagekey"),
		AggregateType: r.named("aggregatetype"), Type: r.named("eventtype", "type"), Payload: r.named("payload"),
		Time: r.named("createdat", "timestamp"),
	}
	if strings.HasPrefix(r.column("headers").Type, "json") {
		m.Headers = r.named("headers")
	}
	if !strings.HasPrefix(r.column("createdat", "timestamp").Type, "timestamp") {
		m.Time = ""
	}
	switch key, time := r.key(), cmp.Or(r.given.Time, m.Time); {
	case slices.Contains([]string{"bigint", "integer"}, r.column("id").Type):
		m.Order = m.ID
	case len(key) == 1 && slices.Contains([]string{"bigint", "integer"}, key[0].Type):
		m.Order = key[0].Quoted()
	case time != "":
		m.Order = time + ", ctid" // a transaction's rows can share a time
	}
	return m
}

func (r *recognition) checkComplete(m Mapping) error {
	var missing []string
	for _, need := range [][2]string{{m.Topic, "--topic or --topic-sql"}, {m.Payload, "--payload"}, {m.Order, "--order"}, {m.Unsent, "--unsent"}} {
		if need[0] == "" {
			missing = append(missing, need[1])
		}
	}
	if m.Mark == "" && m.Layout == LayoutOther {
		missing = append(missing, "--mark")
	}
	if len(missing) == 0 {
		return nil
	}
	var columns []string
	for _, c := range r.Columns {
		columns = append(columns, c.Name)
	}
	return mistake("table %s has no layout that Tailrace knows: describe its columns (%s) with %s",
		r.Name, strings.Join(columns, ", "), strings.Join(missing, ", "))
}

func (r *recognition) spring(ctx context.Context) (Mapping, error) {
	status := r.named("status")
	m := Mapping{
		Layout: LayoutSpring, Topic: cmp.Or(r.named("topic"), r.named("aggregatetype")),
		Unsent: status + `::text IN ('INIT', 'FAILED')`, Mark: status + ` = 'PUBLISHED'`, Unmark: status + ` = 'INIT'`,
	}
	if at := r.named("publishedat"); at != "" {
		m.Mark, m.Unmark = m.Mark+", "+at+" = now()", m.Unmark+", "+at+" = NULL"
	}
	if r.given.Unsent != "" {
		return m, nil
	}
	var failed int64
	var other string
	err := r.tx.QueryRowContext(ctx, fmt.Sprintf(`
		SELECT count(*) FILTER (WHERE status = 'FAILED'), coalesce(min(left(status, 40)) FILTER (WHERE status NOT IN ('INIT', 'PUBLISHED', 'FAILED')), '')
		FROM (SELECT coalesce(nullif(%s::text, ''), 'null') AS status FROM %s) statuses`, status, r.Name)).Scan(&failed, &other)
	if other != "" {
		return m, mistake("table %s has rows with the status %q: say which rows are unsent with --unsent, and how to mark one with --mark", r.Name, other)
	}
	if failed > 0 {
		r.warnings = append(r.warnings, fmt.Sprintf(`%d of the unsent rows are FAILED: to leave those, add --unsent "status = 'INIT'"`, failed))
	}
	return m, err
}

func (r *recognition) prisma() Mapping {
	id, payload, processed, now := r.named("id"), r.named("payload"), r.column("processedat"), "now()"
	if processed.Type == zonelessTime {
		now += ` AT TIME ZONE 'UTC'`
	}
	m := Mapping{
		Layout: LayoutPrisma, Topic: cmp.Or(r.named("topic"), r.named("eventtype")), TimeZone: "UTC",
		Unsent: processed.Quoted() + " IS NULL", Mark: processed.Quoted() + " = " + now, Unmark: processed.Quoted() + " = NULL",
	}
	if r.column("payload").Type == "jsonb" {
		m.Payload = fmt.Sprintf(`CASE jsonb_typeof(%[2]s) WHEN 'object' THEN jsonb_build_object('id', %[1]s) || %[2]s ELSE %[2]s END`, id, payload)
	}
	return m
}

// isDebeziums allows no other column: one could mark the rows that a polling relay has sent.
func (r *recognition) isDebeziums() bool {
	needed := []string{"id", "aggregatetype", "aggregateid", "type", "payload"}
	return r.has(needed...) && !slices.ContainsFunc(r.Columns, func(c Column) bool {
		return !slices.Contains(append(needed, "timestamp", "createdat", "tracingspancontext"), squeezed(c.Name))
	})
}

// debezium leaves the rows that are there to whoever reads the database's log. With no
// such reader, nothing shows that they have been sent.
func (r *recognition) debezium(ctx context.Context) (Mapping, error) {
	m := Mapping{
		Layout: LayoutDebezium, Topic: `'outbox.event.' || ` + r.named("aggregatetype"), TimeZone: "UTC",
		Order: "age(xmin) DESC, ctid", Unsent: "true", Slots: r.given.Slots,
	}
	if time := r.byNames().Time; time != "" {
		m.Order = time + ", " + m.Order
	}
	var slots []string
	err := r.tx.SelectContext(ctx, &slots, `
		SELECT slot_name::text FROM pg_replication_slots WHERE database = current_database() AND NOT temporary ORDER BY 1`)
	if m.Slots == nil {
		m.Slots = slots
	}
	for _, slot := range m.Slots {
		if err == nil && !slices.Contains(slots, slot) {
			return m, mistake("this database has no replication slot %q: give --slot the connector's slot.name", slot)
		}
		m.Unsent = "false"
		r.warnings = append(r.warnings, fmt.Sprintf("new rows wait until the reader of slot %s has sent the earlier ones: "+
			"if that is not the table's connector, name the right slot with --slot, or give --slot none", slot))
	}
	return m, err
}

// savedGroup is the row of Watermill's offsets that keeps the old relay's position.
const savedGroup = `'tailrace-adopted'`

func (r *recognition) watermill(ctx context.Context) (Mapping, error) {
	envelope := `payload::json`
	if r.column("payload").Type == "bytea" {
		envelope = `convert_from(payload, 'UTF8')::json`
	}
	m := Mapping{
		Layout: LayoutWatermill, Topic: envelope + ` ->> 'destination_topic'`, ID: envelope + ` ->> 'uuid'`,
		Key: envelope + ` -> 'metadata' ->> 'partition_key'`, Headers: envelope + ` -> 'metadata'`,
		Payload: `decode(` + envelope + ` ->> 'payload', 'base64')`, Order: `"offset"`,
	}
	offsets := cmp.Or(r.given.Offsets, pq.QuoteIdentifier(r.Schema)+"."+pq.QuoteIdentifier("watermill_offsets_"+strings.TrimPrefix(r.Bare, "watermill_")))
	if err := r.tx.GetContext(ctx, &m.Offsets, `SELECT coalesce(to_regclass($1)::text, '')`, offsets); err != nil || m.Offsets == "" {
		return m, cmp.Or(err, mistake("there is no table %s with the old forwarder's offsets: name it with --offsets", offsets))
	}
	var groups []string
	if err := r.tx.SelectContext(ctx, &groups, `SELECT consumer_group FROM `+m.Offsets+` WHERE consumer_group <> `+savedGroup+` ORDER BY 1`); err != nil {
		return m, err
	}
	switch m.Group = strings.Trim(r.given.Group, `"`); {
	case r.given.Group == "" && len(groups) == 1:
		m.Group = groups[0]
	case r.given.Group == "" && len(groups) > 1, len(groups) > 0 && !slices.Contains(groups, m.Group):
		return m, mistake("table %s is read by the consumer groups %q: name the old forwarder's with --group", r.Name, groups)
	}
	r.given.Offsets, r.given.Group = "", ""
	m.Unsent = fmt.Sprintf(`((transaction_id, "offset") > (SELECT last_processed_transaction_id, offset_acked FROM %s `+
		`WHERE consumer_group IN (%s, %s) ORDER BY 1, 2 LIMIT 1)) IS NOT FALSE`, m.Offsets, literal(m.Group), savedGroup)
	m.Unmark = fmt.Sprintf(`transaction_id = (SELECT last_processed_transaction_id FROM %s WHERE consumer_group = %s)`, m.Offsets, savedGroup)
	return m, nil
}
