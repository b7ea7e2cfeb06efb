package store

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lib/pq"
)

// Duty is one kind of work, with the privileges that its statements need.
type Duty struct {
	// Work completes "this role may".
	Work string
	// Kinds are the kinds of role that do it.
	Kinds  []string
	grants []grant
}

// grant is some privileges on a table, view, sequence or function of the schema.
type grant struct {
	object     string
	privileges []string
}

func on(object string, privileges ...string) grant { return grant{object, privileges} }

func each(privilege string, objects ...string) (grants []grant) {
	for _, object := range objects {
		grants = append(grants, on(object, privilege))
	}
	return grants
}

// Duties is the one list of who needs what. A statement that touches a new object
// needs its right here, and the suite in lab/tools/suites/roles fails without it.
// The migration that adds the object grants the same to existing roles.
// Partitions need none: they are reached through their parent, and the functions
// that make and drop them act for the owner.
var Duties = []Duty{
	{"check the schema's version", []string{"publisher", "forwarder", "consumer", "operator", "viewer"}, each("SELECT", "migrations")},
	// A consumer publishes its handlers' events and the copies of its dead letters.
	{"publish from Go", []string{"publisher", "consumer"}, []grant{on("outbox_events", "INSERT"), on("outbox_seq", "USAGE"), on("reorder_events", "EXECUTE"), on("store_scheduled", "EXECUTE")}},
	{"publish from SQL", []string{"publisher", "consumer"}, each("EXECUTE", "announce_route", "publish", "publish_bytes", "schedule", "unschedule")},
	{"release scheduled events", []string{"forwarder"}, each("EXECUTE", "next_scheduled", "release_scheduled")},
	{"see scheduled events", []string{"forwarder", "consumer", "operator", "viewer"}, each("SELECT", "scheduled_events")},
	{"send and cancel scheduled events", []string{"operator"}, []grant{on("scheduled_events", "UPDATE (due_at)", "DELETE")}},
	{"finish the takeover of adopted tables", []string{"forwarder"}, each("EXECUTE", "continue_adoption")},
	{"see adopted tables", []string{"forwarder", "consumer", "operator", "viewer"}, []grant{on("adoptions", "SELECT"), on("has_triggers", "EXECUTE")}},
	{"forward", []string{"forwarder"}, []grant{
		on("outbox_events", "SELECT", "UPDATE (attempts)", "DELETE"),
		on("outbox_failures", "SELECT", "INSERT", "DELETE"),
		on("outbox_seq", "SELECT"),
		on("outbox_history", "INSERT"),
		on("lease", "SELECT", "UPDATE"),
		on("producers", "SELECT", "INSERT", "UPDATE"),
		on("topics", "SELECT", "INSERT", "UPDATE"),
		on("debezium", "SELECT", "UPDATE (lost)"),
		on("debezium_slot", "SELECT"),
		on("announced_routes", "SELECT"),
		on("outbox_view", "EXECUTE"),
		on("extend_history", "EXECUTE"),
	}},
	{"run handlers", []string{"consumer"}, slices.Concat([]grant{
		on("inbox", "SELECT", "INSERT", "UPDATE"),
		on("inbox_seq", "USAGE"),
		on("inbox_horizons", "SELECT"),
		on("inbox_probation", "SELECT", "INSERT", "UPDATE", "DELETE"),
		on("handlers", "SELECT", "UPDATE"),
		on("handler_controls", "SELECT", "INSERT", "UPDATE"),
		on("handler_instances", "SELECT", "INSERT", "UPDATE", "DELETE"),
		on("handler_names", "SELECT", "INSERT", "UPDATE"),
		on("handler_topics", "SELECT", "INSERT", "UPDATE"),
		on("handler_routes", "SELECT", "INSERT", "UPDATE"),
		on("announced_routes", "SELECT", "DELETE"),
		on("service_versions", "SELECT", "INSERT"),
		on("skipped_types", "SELECT", "INSERT", "UPDATE"),
	}, each("EXECUTE", "default_service", "lock_handlers", "handler_id", "inbox_claim", "inbox_record", "inbox_check", "inbox_compare", "claim"))},
	{"run sagas", []string{"consumer"}, []grant{on("sagas", "SELECT", "INSERT", "UPDATE")}},
	{"expire sagas", []string{"forwarder", "consumer", "operator"}, []grant{on("sagas", "SELECT", "UPDATE (closed_at)", "DELETE")}},
	{"see sagas", []string{"viewer"}, each("SELECT", "sagas")},
	{"end and erase sagas", []string{"operator"}, []grant{on("sagas", "UPDATE (data, deadlines, other_keys)")}},
	{"store positions", []string{"consumer"}, slices.Concat([]grant{
		on("positions", "SELECT", "INSERT", "UPDATE"),
		on("gaps", "SELECT", "INSERT", "UPDATE"),
		on("handler_generations", "SELECT", "INSERT"),
		on("era", "SELECT", "INSERT"),
		on("quiet_records", "SELECT", "INSERT"),
	}, each("EXECUTE", "server_era", "seek_lock", "check_era", "is_quiet"))},
	{"seek, rebuild and accept gaps", []string{"operator"}, []grant{
		on("positions", "INSERT", "UPDATE"),
		on("gaps", "UPDATE (accepted_at)"),
		on("handler_generations", "SELECT", "INSERT", "UPDATE"),
		on("seek_lock", "EXECUTE"),
	}},
	{"name the services in a trace", []string{"operator", "viewer"}, each("EXECUTE", "default_service")},
	{"see positions and gaps", []string{"forwarder", "consumer", "operator", "viewer"}, each("SELECT", "positions", "gaps")},
	{"clean up", []string{"forwarder", "consumer", "operator"}, slices.Concat([]grant{
		on("housekeeping", "SELECT", "UPDATE"),
		on("retention", "SELECT", "INSERT", "UPDATE", "DELETE"),
		on("history_days", "SELECT", "INSERT", "UPDATE"),
		on("outbox_history", "SELECT"),
		// To lock a row takes the right to update some column: the first release's roles have parked_at.
		on("inbox", "SELECT", "UPDATE (parked_at, resolved_at)", "DELETE"),
		on("inbox_probation", "SELECT", "DELETE"),
	}, each("EXECUTE", "default_service", "extend_history", "drop_history", "kept_days"))},
	{"serve metrics", []string{"forwarder", "consumer", "operator", "viewer"},
		each("SELECT", "lease", "topics", "handlers", "handler_controls", "handler_topics", "handler_routes", "skipped_types", "inbox", "outbox_events", "outbox_failures", "outbox_history")},
	{"see instances and the cleanup's failures", []string{"forwarder", "consumer", "operator", "viewer"}, each("SELECT", "handler_instances", "housekeeping")},
	{"inspect", []string{"operator", "viewer"}, append(each("SELECT", "events", "audit", "change_parts", "handler_names", "debezium_slot", "retention", "inbox_horizons"),
		on("kept_days", "EXECUTE"))},
	{"replay, discard, resend and erase", []string{"operator"}, []grant{
		on("outbox_events", "INSERT", "DELETE"),
		on("outbox_failures", "DELETE"),
		on("outbox_seq", "USAGE"),
		on("outbox_history", "INSERT", "UPDATE (erased, payload, headers, error)"),
		on("inbox", "UPDATE (state, resolved_at, due_at, attempts, running, crashes, errors, headers, payload, hold, key, applied_key)"),
		on("lease", "UPDATE (rewinds)"),
		on("handler_controls", "INSERT", "UPDATE"),
		on("topics", "UPDATE (forced)"),
		// The time and the database user are left to their defaults, so neither can be forged.
		on("audit", "INSERT (actor, action, target, reason, changed, ids)"),
		on("change_parts", "INSERT"),
	}},
}

// Privileges lists what the duty needs, in the form that [MissingPrivileges] takes.
func (d Duty) Privileges() (privileges []string) {
	for _, g := range d.grants {
		for _, privilege := range g.privileges {
			verb, _, _ := strings.Cut(privilege, " ")
			privileges = append(privileges, verb+" "+g.object)
		}
	}
	return privileges
}

// GrantScript is the SQL that lets role do the duties of all these kinds.
func GrantScript(schema, role string, kinds []string) string {
	schema, role = pq.QuoteIdentifier(schema), pq.QuoteIdentifier(role)
	var script strings.Builder
	fmt.Fprintf(&script, "GRANT USAGE ON SCHEMA %s TO %s;\n", schema, role)
	for _, duty := range Duties {
		if !slices.ContainsFunc(duty.Kinds, func(kind string) bool { return slices.Contains(kinds, kind) }) {
			continue
		}
		fmt.Fprintf(&script, "\n-- To %s\n", duty.Work)
		for _, g := range duty.grants {
			fmt.Fprintf(&script, "GRANT %s ON %s %s.%s TO %s;\n", strings.Join(g.privileges, ", "), g.class(), schema, g.object, role)
		}
	}
	return script.String()
}

func (g grant) class() string {
	switch {
	case g.privileges[0] == "EXECUTE":
		return "FUNCTION"
	case strings.HasSuffix(g.object, "_seq"):
		return "SEQUENCE"
	}
	return "TABLE"
}
