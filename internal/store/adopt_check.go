package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

var errPreviewed = errors.New("a preview commits nothing")

// Preview is what adopting a table would do.
type Preview struct {
	*Plan
	// Backlog counts the rows to take over.
	Backlog int64
	// Sample is the oldest unsent row's event, or else any row's. It is nil for an empty table.
	Sample      *Event
	SampleError string
}

// Preview completes a mapping, and tries it on the table. It changes nothing. For a table
// that is adopted already, it takes the stored mapping.
func (a *Adoptions) Preview(ctx context.Context, t ForeignTable, given Mapping, adopted *Adoption) (preview Preview, err error) {
	err = a.long(ctx, func(tx Tx) error {
		r := &recognition{ForeignTable: t, tx: tx, given: given}
		var m Mapping
		if adopted != nil {
			m = adopted.Mapping
		} else if m, err = r.mapping(ctx); err != nil {
			return err
		}
		preview.Plan = a.planFor(t, m, adopted)
		preview.Warnings = r.warnings
		if err := preview.check(ctx, tx); err != nil {
			return err
		}
		return cmp.Or(preview.try(ctx, tx, adopted), errPreviewed)
	})
	if errors.Is(err, errPreviewed) {
		err = nil
	}
	return preview, err
}

// blame makes a mistake of an error that a flag's SQL has caused.
func blame(flag string, err error) error {
	if code := SQLState(err); err == nil || Transient(err) && code != featureNotSupported || code == insufficientPrivilege {
		return err
	}
	return mistake("%s does not work on this table: %v; write SQL over its columns, with the schema of any function or table", flag, err)
}

var readsClock = regexp.MustCompile(`(?i)\b((now|(clock|statement|transaction)_timestamp)\s*\(\s*\)|(current_(timestamp|date|time)|localtimestamp|localtime)\b)`)

// check finds now whatever would fail for every row. The triggers catch errors, so they would hide it.
func (p *Plan) check(ctx context.Context, tx Tx) (err error) {
	if len(p.table.key()) == 0 && p.HasBacklog() {
		return mistake("table %s has no primary key, so its rows cannot be taken over in batches: add one", p.Table)
	}
	if p.table.Inherited {
		return mistake("other tables inherit from %s, and their rows would not fire its triggers: adopt each of those", p.Table)
	}
	if clock := readsClock.FindString(p.Unsent); clock != "" {
		return mistake("--unsent depends on %s, but each row is tested only once, so one that is due later would never be sent: leave that condition out", clock)
	}
	if _, err := tx.ExecContext(ctx, `SELECT now() AT TIME ZONE `+literal(p.TimeZone)); err != nil {
		return mistake("--time-zone %q is no zone: give one such as UTC or Europe/Berlin", p.TimeZone)
	}
	types := map[string]string{}
	for _, f := range append(p.eventFlags("("+cmp.Or(p.Headers, "NULL")+")::jsonb"),
		[2]string{"--unsent", "(" + p.Unsent + ") IS TRUE"},
		[2]string{"--order", "row_number() OVER (ORDER BY " + p.Order + ")"},
	) {
		var found string
		err := tx.GetContext(ctx, &found, fmt.Sprintf(`SELECT pg_typeof((SELECT (%s) FROM %s AS tailrace_row LIMIT 0))::text`, cmp.Or(f[1], "NULL"), p.Table))
		if err != nil {
			return blame(f[0], err)
		}
		types[f[0]] = found
	}
	if p.payloadType, p.timeType = types["--payload"], types["--time"]; p.Time != "" && !strings.HasPrefix(p.timeType, "timestamp") {
		return mistake("--time is of type %s: make it a timestamp, as with to_timestamp()", p.timeType)
	}
	if p.Unmark != "" {
		if _, err := tx.ExecContext(ctx, fmt.Sprintf(`EXPLAIN UPDATE %s AS tailrace_row SET %s`, p.Table, p.Unmark)); err != nil {
			return blame("--unmark", err)
		}
	}
	if p.Mark == "" || p.Deletes() {
		return nil
	}
	return p.checkMark(ctx, tx)
}

// checkMark refuses a mark with which a writer's insert would fail, or that leaves a row unsent.
func (p *Plan) checkMark(ctx context.Context, tx Tx) (err error) {
	if p.Assignments, err = p.table.assignmentsOf(p.Mark); err != nil {
		return fmt.Errorf("--mark: %w", err)
	}
	if _, err := tx.ExecContext(ctx, fmt.Sprintf(`EXPLAIN UPDATE %s AS tailrace_row SET %s`, p.Table, p.Mark)); err != nil {
		return blame("--mark", err)
	}
	if err := p.checkMarkSparesEvent(ctx, tx); err != nil {
		return err
	}
	var marked, joint []string
	holds := []string{"(" + p.Unsent + ") IS NOT TRUE"}
	for _, c := range p.table.Columns {
		value := c.Quoted()
		if i := slices.IndexFunc(p.Assignments, func(a Assignment) bool { return a.Column.Name == c.Name }); i >= 0 {
			if c.Partitions || c.InKey {
				return mistake("--mark sets %s, which is in the table's primary or partition key: mark another column, or give --mark delete", c.Name)
			}
			value = "(" + p.Assignments[i].Value + ")::" + c.Type
			for _, check := range c.Checks {
				holds = append(holds, check+" IS NOT FALSE")
			}
			for _, check := range c.JointChecks { // a row of nulls may break one whatever the mark is
				joint = append(joint, fmt.Sprintf(`((SELECT (%[1]s) IS FALSE FROM unsent) OR (SELECT (%[1]s) IS NOT FALSE FROM marked))`, check))
			}
		}
		marked = append(marked, value+" AS "+c.Quoted())
	}
	var ok bool
	err = tx.GetContext(ctx, &ok, fmt.Sprintf(`
		SELECT %s FROM (SELECT %s FROM (SELECT) one LEFT JOIN (SELECT * FROM %s LIMIT 1) tailrace_row ON true) tailrace_row`,
		strings.Join(holds, " AND "), strings.Join(marked, ", "), p.Table))
	if err == nil && ok && len(joint) > 0 { // a sent row would have what the mark leaves out
		err = tx.GetContext(ctx, &ok, fmt.Sprintf(`
			WITH unsent AS (SELECT found.* FROM (SELECT) one LEFT JOIN (SELECT * FROM %s AS tailrace_row WHERE (%s) LIMIT 1) found ON true),
			marked AS (SELECT %s FROM unsent AS tailrace_row)
			SELECT %s`, p.Table, p.Unsent, strings.Join(marked, ", "), strings.Join(joint, " AND ")))
	}
	if err == nil && !ok {
		return mistake("a row that is marked with %q would still be unsent, or break a constraint: correct --mark", p.Mark)
	}
	return blame("--mark", err)
}

// eventFlags pairs each flag that an event is made of with its expression, which for --headers is the one given.
func (p *Plan) eventFlags(headers string) [][2]string {
	return [][2]string{
		{"--topic-sql", p.Topic}, {"--key", p.Key}, {"--aggregate-type", p.AggregateType}, {"--type", p.Type}, {"--id", p.ID},
		{"--payload", p.Payload}, {"--time", p.Time}, {"--headers", headers},
	}
}

func (p *Plan) marks(c Column) bool {
	return slices.ContainsFunc(p.Assignments, func(a Assignment) bool { return a.Column.Name == c.Name })
}

// checkMarkSparesEvent refuses a mark that changes what is sent: an event is made of the marked row.
func (p *Plan) checkMarkSparesEvent(ctx context.Context, tx Tx) error {
	var others []string
	for _, c := range slices.DeleteFunc(slices.Clone(p.table.Columns), p.marks) {
		others = append(others, c.Quoted())
	}
	for _, f := range p.eventFlags(p.Headers) {
		if !slices.ContainsFunc(p.columnsIn([]string{f[1]}), p.marks) {
			continue
		}
		_, err := tx.ExecContext(ctx, fmt.Sprintf(`SELECT (%s) FROM (SELECT %s FROM %s) tailrace_row LIMIT 0`, f[1], strings.Join(others, ", "), p.Table))
		if SQLState(err) == undefinedColumn {
			return mistake("--mark sets a column that %s reads, so events would have the mark's value: leave that column out of --mark", f[0])
		} else if err != nil {
			return blame(f[0], err)
		}
	}
	return nil
}

// try counts the unsent rows, and makes an event of one.
func (p *Preview) try(ctx context.Context, tx Tx, adopted *Adoption) error {
	if adopted != nil && adopted.HasTriggers {
		p.Backlog = adopted.Backlog
		return nil
	}
	if adopted != nil && !p.HasBacklog() {
		p.Warnings = append(p.Warnings, "rows that missed the trigger are not taken over, as nothing tells them from those that the old relay has sent: "+
			"unless it was still running, delete them and insert them again")
	}
	from := fmt.Sprintf(`FROM %s AS tailrace_row WHERE (%s)`, p.Table, p.Unsent)
	if err := tx.GetContext(ctx, &p.Backlog, `SELECT count(*) `+from); err != nil {
		return blame("--unsent", err)
	}
	if p.timeType == zonelessTime && adopted == nil {
		var ahead bool
		err := tx.GetContext(ctx, &ahead, fmt.Sprintf(`SELECT (max(%s) AT TIME ZONE %s > clock_timestamp() + interval '10 minutes') IS TRUE %s`, p.Time, literal(p.TimeZone), from))
		if err != nil {
			return blame("--time", err)
		}
		if ahead {
			p.Warnings = append(p.Warnings, fmt.Sprintf("read in the zone %s, some rows are from the future, and would get the present time: give the writers' zone with --time-zone", p.TimeZone))
		}
	}
	function, err := p.render("event")
	if err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, function); err != nil {
		return err
	}
	if adopted != nil && p.Mark == "" && p.Backlog > 0 {
		missed, err := p.render("missed")
		if err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `SET LOCAL enable_nestloop = off`); err != nil {
			return err
		}
		from += missed
		if err := tx.GetContext(ctx, &p.Backlog, `SELECT count(*) `+from); err != nil {
			return err
		}
	}
	if from += " ORDER BY " + p.Order; p.Backlog == 0 {
		from = `FROM ` + p.Table + ` AS tailrace_row`
	}
	e := &Event{}
	var createdAt int64
	err = tx.QueryRowContext(ctx, fmt.Sprintf(`
		SELECT %s, id, topic, aggregate_type, aggregate_id, event_type, source, content_type, correlation_id, causation_id, traceparent, headers, payload, error
		FROM (SELECT tailrace_row AS tailrace_found %s LIMIT 1) found, %s_event(tailrace_found, false)`, micros("created_at"), from, p.Function())).
		Scan(&createdAt, &e.ID, &e.Topic, (*nullable)(&e.AggregateType), (*nullable)(&e.AggregateID), (*nullable)(&e.Type), &e.Source,
			(*nullable)(&e.ContentType), (*nullable)(&e.CorrelationID), (*nullable)(&e.CausationID), (*nullable)(&e.Traceparent),
			&e.Headers, &e.Payload, (*nullable)(&p.SampleError))
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	if p.Layout == LayoutWatermill && e.AggregateID != "" {
		p.Warnings = append(p.Warnings, "Tailrace places keys by murmur2, and sarama by another hash unless it was told to: "+
			"if the topic has several partitions, switch when its consumers have no lag")
	}
	e.CreatedAt, p.Sample = time.UnixMicro(createdAt), e
	return err
}
