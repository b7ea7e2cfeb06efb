package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/housekeeping"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
)

// askOne answers a query of one row, or none.
func askOne[T any](ctx context.Context, s *store.Store, q store.Query) (row T, err error) {
	rows, err := store.Ask[T](ctx, s, store.Timeout, q)
	if len(rows) > 0 {
		row = rows[0]
	}
	return row, err
}

func (d *doctor) checkDurability(ctx context.Context) (string, error) {
	s, err := askOne[struct {
		Standby, Fsync, Neon bool
		FullPageWrites       bool     `json:"full_page_writes"`
		SynchronousCommit    string   `json:"synchronous_commit"`
		SynchronousStandbys  string   `json:"synchronous_standbys"`
		StandbySlots         int      `json:"standby_slots"`
		LogicalSlots         bool     `json:"logical_slots"`
		HastyRoles           []string `json:"hasty_roles"`
		Unlogged             []string
	}](ctx, d.store, store.ServerSettings())
	if err != nil {
		return "", err
	}
	const (
		turnOn = "ALTER SYSTEM SET %s = on; SELECT pg_reload_conf()"
		undone = ", so a crash can undo the last commits, along with their unsent events"
	)
	if s.Standby {
		d.problem("this server is a standby, where nothing can be published or repaired", "point TAILRACE_DATABASE_URL at the primary")
	}
	// Neon's storage syncs the log, and keeps whole pages. The server's own disk is a cache.
	if !s.Fsync && !s.Neon {
		d.problem("fsync is off, so a crash of the machine can lose committed events", fmt.Sprintf(turnOn, "fsync"))
	}
	if !s.FullPageWrites && !s.Neon {
		d.warn("full_page_writes is off, which is safe only on storage that never tears a page", fmt.Sprintf(turnOn, "full_page_writes"))
	}
	if s.SynchronousCommit == "off" {
		d.warn("synchronous_commit is off"+undone, "turn it on wherever it is set: for the server, the database, the role or in the URL")
	}
	for _, role := range s.HastyRoles {
		d.warn("role "+role+" has synchronous_commit off"+undone, "if it publishes: ALTER ROLE "+role+" [IN DATABASE ...] RESET synchronous_commit")
	}
	for _, table := range s.Unlogged {
		d.problem("table "+table+" is unlogged, so a crash empties it", "ALTER TABLE "+table+" SET LOGGED")
	}
	if s.StandbySlots > 0 && (s.SynchronousStandbys == "" || s.SynchronousCommit == "local") {
		d.warn("commits do not wait for a standby, so a failover can undo a transaction whose event was already sent",
			"set synchronous_standby_names, with synchronous_commit = on")
	}
	if s.LogicalSlots && strings.Contains(s.SynchronousStandbys, "*") {
		d.problem("synchronous_standby_names has a *, so a logical slot's reader, such as Debezium, can confirm a commit that no standby has",
			"list the standbys by name")
	}
	return "commits are durable", nil
}

func (d *doctor) checkGrants(ctx context.Context) (string, error) {
	s, err := askOne[struct {
		Role          string
		HasSchema     bool     `json:"has_schema"`
		OpenFunctions []string `json:"open_functions"`
	}](ctx, d.store, store.RoleState())
	if err != nil {
		return "", err
	}
	for _, name := range s.OpenFunctions {
		d.warn("every role may call "+name+", which acts for the schema's owner", fmt.Sprintf("REVOKE ALL ON FUNCTION %q.%s FROM PUBLIC", d.cfg.Schema, name))
	}
	roles := d.cfg.Roles
	if len(roles) == 0 {
		roles = []config.Role{config.RolePublisher, config.RoleForwarder, config.RoleConsumer}
	}
	grant := func(kind config.Role) string {
		return fmt.Sprintf("have the schema's owner run the output of: tailrace grants %s --to %s", kind, text.ShellWord(s.Role))
	}
	if !s.HasSchema {
		d.problem(fmt.Sprintf("role %s may not use schema %s", s.Role, d.cfg.Schema), grant(roles[0]))
		return "", nil
	}
	var can []string
	for _, duty := range store.Duties {
		rows, err := store.Ask[struct{ Privilege string }](ctx, d.store, store.Timeout, store.MissingPrivileges(duty.Privileges()))
		if err != nil {
			return "", err
		}
		var lacking []string
		for _, row := range rows {
			lacking = append(lacking, strings.Replace(row.Privilege, " ", " on ", 1))
		}
		needs := slices.IndexFunc(roles, func(role config.Role) bool { return slices.Contains(duty.Kinds, string(role)) })
		switch message := fmt.Sprintf("role %s cannot %s: it lacks %s", s.Role, duty.Work, strings.Join(lacking, ", ")); {
		case len(lacking) == 0:
			can = append(can, duty.Work)
		case needs >= 0 && len(d.cfg.Roles) > 0:
			d.problem(message, grant(roles[needs]))
		case needs >= 0:
			d.warn(message, "if it need not, set TAILRACE_ROLES; or "+grant(roles[needs]))
		}
	}
	return fmt.Sprintf("role %s can %s", s.Role, strings.Join(can, "; ")), nil
}

func (d *doctor) checkBloat(ctx context.Context) (string, error) {
	tables, err := store.Ask[struct {
		Table             string
		Live, Dead, Bytes int64
		Autovacuum        bool
	}](ctx, d.store, store.Timeout, store.Churn())
	if err != nil {
		return "", err
	}
	// Autovacuum starts on the outbox at 50,000 dead rows, and a row that is
	// kept in its page takes 2 KiB at most.
	const manyDead, large, bytesARow = 500_000, 1 << 30, 8 << 10
	for _, t := range tables {
		switch {
		case !t.Autovacuum:
			d.problem("autovacuum is off for "+t.Table+", so it grows without end",
				"set autovacuum = on, and: ALTER TABLE "+t.Table+" RESET (autovacuum_enabled)")
		case t.Dead > max(manyDead, t.Live):
			d.warn(fmt.Sprintf("%s has %d dead rows and %d live ones", t.Table, t.Dead, t.Live), "end any long transaction, then: VACUUM "+t.Table)
		case t.Bytes > max(large, bytesARow*(t.Live+t.Dead)):
			d.warn(fmt.Sprintf("%s takes %s for %d rows, as after a backlog", t.Table, text.Bytes(t.Bytes), t.Live),
				"at a quiet time, since writers wait for it: VACUUM FULL "+t.Table)
		}
	}
	oldest, err := askOne[struct {
		PID int
		Age Seconds
	}](ctx, d.store, store.OldestSnapshot())
	if oldest.Age.Duration() > time.Hour {
		d.warn(fmt.Sprintf("process %d has had a transaction open for %s, and vacuum can remove nothing newer", oldest.PID, oldest.Age),
			fmt.Sprintf("have it end, or: SELECT pg_terminate_backend(%d)", oldest.PID))
	}
	return "vacuum keeps up with the outbox and the inbox", err
}

func (d *doctor) checkCleanup(ctx context.Context) (string, error) {
	policy, err := housekeeping.LoadPolicy(ctx, d.store, d.cfg.Retention)
	if err != nil {
		return "", err
	}
	for _, guess := range policy.Guesses() {
		d.warn(guess, "set it in a service, or give it once to tailrace cleanup")
	}
	oldest, err := askOne[struct{ History, Inbox Seconds }](ctx, d.store, store.OldestKept())
	overdue := func(what string, age Seconds, retention time.Duration) {
		if age.Duration()-24*time.Hour > retention {
			d.warn(fmt.Sprintf("%s goes back %s, and its retention is %s", what, age, text.FormatDuration(retention)),
				"see what holds it up: tailrace cleanup")
		}
	}
	overdue("history", oldest.History, policy.History())
	overdue("the inbox", oldest.Inbox, policy.Inbox())
	return fmt.Sprintf("nothing is kept past its retention: %s for history, %s for the inbox",
		text.FormatDuration(policy.History()), text.FormatDuration(policy.Inbox())), err
}
