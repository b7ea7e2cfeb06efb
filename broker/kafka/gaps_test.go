package kafka_test

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// gap waits for the one gap that the handler has come to.
func (r *reader) gap(cause string, from, to int64) {
	r.Helper()
	gaps := r.status("a gap", func(s admin.Status) bool { return len(s.Gaps) > 0 && !s.Gaps[0].FoundAt.IsZero() }).Gaps
	require.Equal(r, []admin.Gap{{Handler: "list", Topic: r.topic, Cause: cause, From: from, To: to, FoundAt: gaps[0].FoundAt}}, gaps)
}

func (r *reader) page(path string) string {
	cfg := r.cfg
	cfg.Admin.Token = "a-token-for-this-test"
	a, err := app.New(r.db, cfg)
	require.NoError(r, err)
	request, answer := httptest.NewRequestWithContext(r.Context(), http.MethodGet, path, nil), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer a-token-for-this-test")
	a.AdminHandler().ServeHTTP(answer, request)
	return answer.Body.String()
}

func TestRecordsThatExpiredUnreadAreAGapUntilItIsAccepted(t *testing.T) {
	t.Parallel()
	r := newReader(t, testenv.Kafka(t), 1)
	stop := r.start()
	r.send(1)
	r.applied(1)
	require.NoError(t, stop())
	r.send(2, 3, 4)
	offsets := kadm.Offsets{}
	offsets.AddOffset(r.topic, 0, 3, -1)
	_, err := kadm.NewClient(r.cluster.Client(t)).DeleteRecords(t.Context(), offsets)
	require.NoError(t, err)
	r.status("the gap of a stopped handler", func(s admin.Status) bool { return len(s.Gaps) == 1 })

	stop = r.start()
	r.applied(1, 4)
	r.gap("expired", 1, 3)
	require.Contains(t, r.page("/"), "offsets 1 to 2 were deleted")
	require.Contains(t, r.page("/metrics"), `tailrace_handler_gaps{handler="list"} 1`)

	result, err := r.admin().AcceptGaps(t.Context(), "list", onCall)
	require.NoError(t, err)
	require.Equal(t, 1, result.Changed)
	require.NoError(t, stop())
	r.start()
	r.send(5)
	r.applied(1, 4, 5)
	require.Empty(t, r.status("a status", func(admin.Status) bool { return true }).Gaps)
	require.Equal(t, []string{"accept-gaps"}, r.audited())
}

func TestTopicThatIsMadeAgainVoidsThePosition(t *testing.T) {
	t.Parallel()
	for _, running := range []bool{false, true} {
		t.Run("running "+strconv.FormatBool(running), func(t *testing.T) {
			t.Parallel()
			r := newReader(t, testenv.Kafka(t), 1)
			stop := r.start()
			r.send(1, 2)
			r.saved(2)
			if !running {
				require.NoError(t, stop())
			}
			_, err := kadm.NewClient(r.cluster.Client(t)).DeleteTopic(t.Context(), r.topic)
			require.NoError(t, err)
			r.cluster.CreateTopic(t, r.topic, 1)
			r.send(3, 4, 5)
			if !running {
				r.start()
			}
			r.applied(1, 2, 3, 4, 5)
			r.gap("replaced", 2, 2)
			r.saved(3)
		})
	}
}

// kfake cannot cut a log, so the position is moved to where a lost leader had taken it.
func TestLogThatDivergesIsReadFromWhereItWasCut(t *testing.T) {
	t.Parallel()
	for name, reached := range map[string]int64{"it has grown past the position": 5, "it ends before the position": 9, "it is whole": 3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newReader(t, testenv.FakeKafka(t), 1)
			stop := r.start()
			r.send(1, 2, 3)
			r.applied(1, 2, 3)
			require.NoError(t, stop())
			testenv.Exec(t, r.db, `DELETE FROM tailrace.inbox`)
			testenv.Exec(t, r.db, `UPDATE tailrace.positions SET next_offset = $1`, reached)
			require.NoError(t, r.cluster.Fake.MoveTopicPartition(r.topic, 0, (r.cluster.Fake.LeaderFor(r.topic, 0)+1)%3))
			r.send(4, 5, 6, 7)

			r.start()
			r.applied(1, 2, 3, 4, 5, 6, 7)
			if r.saved(7); reached > 3 {
				r.gap("truncated", 3, reached)
			} else {
				require.Zero(t, testenv.Value[int](t, r.db, `SELECT count(*) FROM tailrace.gaps`))
			}
		})
	}
}

func TestCopyThatSharesKafkaTakesNothingFromProduction(t *testing.T) {
	t.Parallel()
	production := newReader(t, testenv.Kafka(t), 2)
	copied := production.backUp()
	copied.start()
	production.sendTo(1, 1)
	copied.applied(1)
	copied.committed(1) // on partitions for which production has stored nothing

	production.start()
	production.applied(1)
	shared := production.status("the copy", func(s admin.Status) bool { return len(s.SharedGroups) == 1 }).SharedGroups[0]
	require.Len(t, shared.Hosts, 2)
	production.sendTo(0, 2)
	production.applied(1, 2)
	production.sendTo(1, 3)
	production.applied(1, 2, 3)
	copied.applied(1, 2, 3)
}
