//go:build upgrade

package lastrelease

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestRollingUpgradeLosesReordersAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	instances, rolls := 3, []release{current, last, current}
	if testing.Short() {
		instances, rolls = 2, rolls[:1]
	}
	s := newShop(t, testenv.Kafka(t), instances)
	s.leaveStuckWork()
	oldArchive := s.archiveHistory(last, 10)
	for i := range instances {
		s.start(i, last)
	}
	stopLoad := s.load()
	s.awaitWork()
	s.awaitStuck(last)

	s.migrate()
	s.payBehind(stuckKeys...)
	s.awaitWork()
	s.awaitStuck(last)

	for n, to := range rolls {
		for i := range instances {
			t.Logf("instance %d goes to %s", i, to.name)
			if n == 0 && i == 1 && !testing.Short() {
				s.instances[i].Kill() // so that this release is given work that the last one had begun
			} else {
				s.stop(i)
			}
			s.start(i, to)
			s.payBehind(stuckKeys...)
			s.awaitWork()
		}
		s.awaitStuck(to)
	}

	s.repair()
	s.payBehind(stuckKeys...)
	require.NoError(t, stopLoad())
	s.checkLedger()
	cli[struct{}](s, current, "verify")
	for i := range instances {
		s.stop(i)
	}
	s.checkArchive(s.archiveHistory(current, 9))
	s.checkArchive(oldArchive)
}

// awaitWork waits until the instances share the shipping handler's partitions, and
// then until orders that were placed after that have settled.
func (s *shop) awaitWork() {
	group := testenv.Value[string](s, s.db, `SELECT consumer_group FROM tailrace.handlers WHERE name = 'shipping'`)
	kafka := kadm.NewClient(s.kafka.Client(s))
	await(s, "the members of "+group, len(s.instances), func() int {
		groups, err := kafka.DescribeGroups(s.Context(), group)
		if err != nil || groups[group].State != "Stable" {
			return 0
		}
		return len(groups[group].Members)
	})
	since := testenv.Value[string](s, s.db, `SELECT now()::text`)
	testenv.Until(s, s.db, `SELECT count(*) >= 30 FROM orders WHERE status = 'SETTLED' AND created_at > $1`, since)
}
