package main

import (
	"database/sql"
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// shell runs command lines against one database, or none.
type shell struct {
	t     *testing.T
	db    *sql.DB
	flags []string
	input string
}

func newShell(t *testing.T) shell {
	t.Parallel()
	url := testenv.DatabaseURL(t)
	s := shell{t: t, db: testenv.Open(t, url), flags: []string{"--database-url", url}}
	s.expect(0, "migrate")
	return s
}

func (s shell) typing(input string) shell {
	s.input = input
	return s
}

// expect requires an exit code, and returns the output followed by the errors.
func (s shell) expect(code int, args ...string) string {
	s.t.Helper()
	var out, errOut strings.Builder
	got := run(s.t.Context(), append(args, s.flags...), strings.NewReader(s.input), &out, &errOut)
	s.t.Logf("$ tailrace %q\n%s%s", args, &out, &errOut)
	require.Equal(s.t, code, got)
	return out.String() + errOut.String()
}

// stick stores a failed event with one held behind it, and three dead letters,
// with words in every place that a stranger can write to.
func (s shell) stick(words string) {
	testenv.Exec(s.t, s.db, `INSERT INTO tailrace.outbox_events (id, topic, aggregate_id, event_type, payload)
		VALUES ('big', 'orders', $1::text, $1::text, convert_to($1, 'UTF8')), ('next', 'orders', $1, $1, '')`, words)
	testenv.FailEvents(s.t, s.db, `id <> 'next'`)
	testenv.Exec(s.t, s.db, `UPDATE tailrace.outbox_failures SET error = $1`, words)
	testenv.Exec(s.t, s.db, `INSERT INTO tailrace.inbox (handler_id, message_id, state, seq, parked_at, attempts, errors, topic, key, headers, payload)
		SELECT tailrace.handler_id('stock'), 'm-' || n, 'dead', n, now(), 1, jsonb_build_array(jsonb_build_object('at', now(), 'error', $1::text || n)),
			'orders', convert_to($1, 'UTF8') || '\xff', jsonb_build_object($1::text, $1::text), convert_to($1, 'UTF8') || '\x9b'
		FROM generate_series(1, 3) n`, words)
}

func (s shell) status() (status admin.Status) {
	require.NoError(s.t, json.Unmarshal([]byte(s.expect(0, "status", "--json")), &status))
	return status
}

func TestEachCommandLeadsToTheNextUntilAllIsFixed(t *testing.T) {
	s := newShell(t)
	s.stick("no stock ")
	follow := func(output, pattern string) []string {
		match := regexp.MustCompile(`(?m)tailrace (` + pattern + `)$`).FindStringSubmatch(output)
		require.NotNil(t, match, pattern)
		return strings.Fields(match[1])
	}

	list := s.expect(0, follow(s.expect(0, "status"), "list --state dead")...)
	require.Contains(t, s.typing(" Yes\r\n").expect(0, follow(list, `replay --group \w+`)...), "Replayed 3 messages")
	require.Contains(t, s.expect(0, "trace", "next"), "HELD behind the failed event big")
	show := s.expect(0, follow(s.expect(0, "trace", "big"), "show big")...)
	require.Contains(t, s.expect(0, follow(show, "discard big --reason WHY")...), "Discarded 1 event")

	require.Contains(t, s.expect(0, "list"), "no failed event and no dead letter")
	require.Regexp(t, `discard +1 +orders: no stock +WHY\n.*replay +3 +stock on orders: no stock #`, s.expect(0, "audit"))
	require.Regexp(t, `REASON\n1 .*replay.*\n\n`, s.expect(0, "audit", "m-2"))
	require.Regexp(t, `(?s)id="big".*\nID\nbig\n`, s.expect(0, "audit", "entry", "2"))
	require.Contains(t, s.expect(0, "resend", "big"), "Queued copies of 1 event")
}

func TestABulkChangeNeedsAYes(t *testing.T) {
	s := newShell(t)
	s.stick("bug ")

	for _, answer := range []string{"", "\n", "no\n", "yellow\n"} {
		require.Contains(t, s.typing(answer).expect(exitDeclined, "discard", "--all", "--reason", "r"), "This will discard 1 event and 3 messages")
	}
	require.Contains(t, s.expect(0, "discard", "--all", "--dry-run", "--yes"), "would discard")
	s.expect(exitUsage, "discard", "--handler", "stock", "--topic", "", "--reason", "r", "--yes")
	require.Contains(t, s.expect(exitUsage, "discard", "m-1"), "--reason")
	require.EqualValues(t, 3, s.status().Dead)

	s.expect(0, "replay", "m-1")
	s.expect(0, "discard", "--handler", "stock", "--since", "2h", "--reason", "r", "--yes")
	status := s.status()
	require.Equal(t, []int64{0, 1, 1}, []int64{status.Dead, status.Parked, status.Failed})
}

func TestADiscardAsksWhenAnIDStandsForMoreThanOneMessage(t *testing.T) {
	s := newShell(t)
	s.stick("bug ")
	testenv.Exec(t, s.db, `UPDATE tailrace.inbox SET message_id = 'm-1', handler_id = tailrace.handler_id('mail') WHERE message_id = 'm-2'`)

	require.Contains(t, s.expect(exitDeclined, "discard", "m-1", "--reason", "r"), "This will discard 2 messages")
	require.Contains(t, s.expect(0, "discard", "m-1", "--handler", "mail", "--reason", "r"), "Discarded 1 message")
}

func TestListSuggestsNoMoreThanItListedAndTellsOfWhatIsParked(t *testing.T) {
	s := newShell(t)
	s.stick("bug ")
	testenv.Exec(t, s.db, `UPDATE tailrace.inbox SET key = 'a ' WHERE message_id = 'm-1'`)

	require.Regexp(t, `(?m)replay --group \w+ --key 'a '$`, s.expect(0, "list", "--key", "a "))
	s.expect(0, "replay", "--all", "--yes")
	require.Contains(t, s.expect(0, "list"), "3 messages parked")
}

func TestShowFoldsTheStacksOfARepeatedPanic(t *testing.T) {
	s := newShell(t)
	s.stick("bug ")
	testenv.Exec(t, s.db, `UPDATE tailrace.inbox SET errors = (
		SELECT jsonb_agg(jsonb_build_object('at', now(), 'error', CASE WHEN n = 1 THEN 'timeout' ELSE E'panic\ngoroutine ' || n END))
		FROM generate_series(1, 8) n)`)

	shown := s.expect(0, "show", "m-1")

	require.Regexp(t, `(?s)timeout.*the latest of 7 alike.*goroutine 8`, shown)
	require.Equal(t, 1, strings.Count(shown, "goroutine"))
}

func TestHandingOverToDebeziumAndBackIsInTheAuditLog(t *testing.T) {
	t.Parallel()
	s := shell{t: t, flags: []string{"--database-url", testenv.Postgres(t, nil).URL("postgres")}}
	s.expect(0, "migrate")

	s.expect(0, "debezium", "enable", "--actor", "on-call", "--reason", "a trial", "--timeout", "5 min")
	require.Len(t, s.status().Slots, 1)
	s.expect(0, "debezium", "disable", "--actor", "on-call", "--reason", "it is over")
	require.Empty(t, s.status().Slots)

	require.Regexp(t, `on-call .* debezium disable .*slot=.* it is over\n.*on-call .* debezium enable .* a trial\n\n`, s.expect(0, "audit"))
}

func TestTerminalEscapesStayText(t *testing.T) {
	s := newShell(t)
	const words = "a\x1b]0;title\a\x1b[2J\r\u009b\u202e\x7f"
	s.stick(words)
	s.expect(0, "replay", "m-3", "--reason", words, "--actor", words)

	for _, args := range [][]string{{"list"}, {"show", "big"}, {"show", "m-1"}, {"trace", words}, {"trace", "m-3"}, {"audit"}, {"discard", "--all", "--dry-run"}} {
		text, encoded := s.expect(0, args...), s.expect(0, append(args, "--json")...)
		require.Contains(t, text, `;title\a\x1b[`) // a group's error has no numbers
		require.True(t, json.Valid([]byte(encoded)))
		require.NotRegexp(t, "[\x1b\a\r\u009b\u202e\x7f]", text+encoded)
	}
	require.NotContains(t, s.expect(exitUsage, "status", "--"+words), "\x1b")
	var details admin.Details
	require.NoError(t, json.Unmarshal([]byte(s.expect(0, "show", "big", "--json")), &details))
	require.Equal(t, []string{words, words}, []string{details.Items[0].Key, string(details.Items[0].Payload)})
}

func TestExitCodesTellTheKindsOfTroubleApart(t *testing.T) {
	s := newShell(t)
	s.stick("bug ")
	for _, c := range []struct {
		code       int
		line, want string
	}{
		{exitUsage, "stauts", "Did you mean this?\n  status"},
		{exitUsage, "trace", "takes one id"},
		{exitUsage, "replay", "give an id, a filter, or all"},
		{exitUsage, "list --since 3/4/2026", "write the year first"},
		{exitUsage, "list --topic a --topic b", "takes one value"},
		{exitUsage, "list --since 1h --since 2h", "takes one value"},
		{exitUsage, "migrate --from 1", "goes with --print"},
		{exitUsage, "migrate --print --from 999", "no schema version"},
		{exitUsage, "debezium enable --timeout 0s", "above zero"},
		{exitUsage, "debezium disable --actor=", "--actor"},
		{exitNotFound, "replay 82c7c5531c", "--group 82c7c5531c"},
		{exitUsage, "status --forwarder-lease-ttl 5", "TAILRACE_FORWARDER_LEASE_TTL"},
		{exitUsage, "forward", "TAILRACE_KAFKA_BROKERS"},
		{exitUsage, "verify", "TAILRACE_KAFKA_BROKERS"},
		{exitNotFound, "trace nothing", `"nothing"`},
		{exitNotFound, "replay next", "replay or discard big"},
		{exitNotFound, "list --handler stok", "use one of stock"},
		{exitProblems, "doctor", "fix: see why"},
		{exitProblems, "doctor --json", `"severity": "problem"`},
		{exitFailure, "status --schema elsewhere", "tailrace migrate"},
	} {
		require.Contains(t, s.expect(c.code, strings.Fields(c.line)...), c.want)
	}

	proxy, url := testenv.ProxyDatabase(t, s.flags[1])
	proxy.Refuse()
	s.flags = []string{"--database-url", url + "&password=hunter2"}
	output := s.expect(exitFailure, "status")
	require.Contains(t, output, "TAILRACE_DATABASE_URL")
	require.NotContains(t, output, "hunter2")
}

func TestHelpAndCompletionAreShortAndNeedNoSettings(t *testing.T) {
	t.Setenv("TAILRACE_FORWARDER_LEASE_TTL", "wrong")
	s := shell{t: t}

	require.Contains(t, s.expect(0), "Exit codes")
	help := s.expect(0, "help", "replay")
	require.Contains(t, help, "--database-url")
	require.NotContains(t, help, "--forwarder-lease-ttl")
	all := s.expect(0, "help", "settings")
	for _, setting := range new(config.Config).Settings() {
		require.Contains(t, all, "--"+setting.Flag()+", "+setting.Name)
	}
	require.Contains(t, s.expect(0, "completion", "bash"), "__start_tailrace")
	require.Contains(t, s.expect(0, "__complete", "list", "--state", ""), "dead\n")
}

func TestAMistypedVariableIsNamedWithoutItsValue(t *testing.T) {
	const mistyped = "TAILRACE_" + "DATABSE_URL"
	t.Setenv(mistyped, "hunter2")
	t.Setenv("TAILRACE_SCHEMA", "shop")

	output := shell{t: t}.expect(0, "grants", "viewer", "--to", "support")

	require.Regexp(t, "not settings.*"+mistyped, output)
	require.NotRegexp(t, "hunter2|TAILRACE_SCHEMA", output)
}
