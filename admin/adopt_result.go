package admin

import (
	"maps"
	"time"

	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
)

// Mapping says how a table's rows become events. A field that is left empty comes from the
// table's layout. Unless it says otherwise, each is an SQL expression over the table's columns.
type Mapping struct {
	// Topic is one topic's name, in place of TopicSQL.
	Topic         string `json:"topic,omitempty"`
	TopicSQL      string `json:"topic_sql,omitempty"`
	Key           string `json:"key,omitempty"`
	AggregateType string `json:"aggregate_type,omitempty"`
	Type          string `json:"type,omitempty"`
	ID            string `json:"id,omitempty"`
	Payload       string `json:"payload,omitempty"`
	// Headers is a JSON object, in place of the headers id and eventType.
	Headers string `json:"headers,omitempty"`
	Time    string `json:"time,omitempty"`
	// TimeZone names the zone of a Time that has none.
	TimeZone string `json:"time_zone,omitempty"`
	// Order is an ORDER BY list, for the rows that are there already.
	Order string `json:"order,omitempty"`
	// Unsent is true of a row that the old relay has yet to send.
	Unsent string `json:"unsent,omitempty"`
	// Mark is the SET list with which it marks one as sent, or "delete". Unmark reverses that.
	Mark   string `json:"mark,omitempty"`
	Unmark string `json:"unmark,omitempty"`
	// Offsets and Group name the table and the consumer group that hold a Watermill forwarder's position.
	Offsets string `json:"offsets,omitempty"`
	Group   string `json:"group,omitempty"`
	// Slots are the replication slots that Debezium reads the table from. Nil is all of the database's.
	Slots []string `json:"slots,omitempty"`
}

// AdoptOptions says who adopts a table, and how.
type AdoptOptions struct {
	Change
	Mapping Mapping
	// Review takes the place of Confirm.
	Review func(Adoption) bool
	// Waiting, if set, is told what the work waits for, each time that it has to.
	Waiting func(reason string)
}

// Adoption is what [Admin.Adopt] or [Admin.Unadopt] did, or would do.
type Adoption struct {
	DryRun bool   `json:"dry_run"`
	Undo   bool   `json:"undo,omitempty"`
	Table  string `json:"table"`
	// Layout is Spring, Prisma, Debezium, Watermill or other.
	Layout     string `json:"layout,omitempty"`
	WasAdopted bool   `json:"was_adopted"`
	// Unsent counts the rows to take over, or to give back.
	Unsent  int64   `json:"unsent"`
	Mapping Mapping `json:"mapping,omitzero"`
	// Sample is the record that one row will become.
	Sample   *SampleRecord `json:"sample,omitempty"`
	Warnings []string      `json:"warnings,omitempty"`
	// SQL adopts the table, for a migration tool to run.
	SQL string `json:"sql,omitempty"`
}

// SampleRecord is a row as its consumers will see it.
type SampleRecord struct {
	Topic   string            `json:"topic"`
	Key     string            `json:"key,omitempty"`
	Headers map[string]string `json:"headers"`
	// Payload is the start of the record's value.
	Payload string `json:"payload"`
	// Error is why the event would be FAILED.
	Error string `json:"error,omitempty"`
}

func adoptionOf(p store.Preview, adopted *store.Adoption) (result Adoption, err error) {
	m := p.Mapping
	result = Adoption{
		DryRun: true, Table: p.Table, Layout: m.Layout, WasAdopted: adopted != nil, Unsent: p.Backlog, Warnings: p.Warnings,
		Mapping: Mapping{
			TopicSQL: m.Topic, Key: m.Key, AggregateType: m.AggregateType, Type: m.Type, ID: m.ID, Payload: m.Payload, Headers: m.Headers,
			Time: m.Time, TimeZone: m.TimeZone, Order: m.Order, Unsent: m.Unsent, Mark: m.Mark, Unmark: m.Unmark,
			Offsets: m.Offsets, Group: m.Group, Slots: m.Slots,
		},
	}
	if e := p.Sample; e != nil {
		headers := map[string]string{
			header.ID: e.ID, header.Type: e.Type, header.Source: e.Source, header.Time: e.CreatedAt.UTC().Format(time.RFC3339Nano),
			header.AggregateType: e.AggregateType, header.ContentType: e.ContentType,
			header.CorrelationID: e.CorrelationID, header.CausationID: e.CausationID, header.Traceparent: e.Traceparent,
		}
		maps.DeleteFunc(headers, func(_, value string) bool { return value == "" })
		maps.Copy(headers, e.Headers)
		result.Sample = &SampleRecord{e.Topic, e.AggregateID, headers, text.Clip(string(e.Payload), 2000), p.SampleError}
	}
	result.SQL, err = p.Script()
	return result, err
}
