package housekeeping

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
)

// longRunning is a keeper in a process that has run for long.
func (f *fixture) longRunning(retention config.Retention) *Keeper {
	k := f.keeper(retention)
	k.started = k.started.Add(-warmUp)
	return k
}

// wait lets time pass for the stored settings.
func (f *fixture) wait(d time.Duration) {
	f.exec(`UPDATE tailrace.retention SET asked_at = asked_at - make_interval(secs => $1)`, d.Seconds())
}

func TestAProcessWithNoSettingGoesByTheStoredOne(t *testing.T) {
	for name, c := range map[string]struct {
		set           config.Retention
		days, applied int
	}{
		"longer":       {config.Retention{History: 90 * oneDay, Inbox: 90 * oneDay}, 1, 1},
		"shorter":      {config.Retention{History: oneDay, Inbox: oneDay}, 3, 111},
		"history only": {config.Retention{History: 90 * oneDay}, 1, 11},
		"inbox only":   {config.Retention{Inbox: 90 * oneDay}, 2, 1},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.pass(f.keeper(c.set))
			f.wait(365 * oneDay)
			for age, rows := range map[int]int{100: 1, 20: 10, 3: 100} {
				f.pastDay(age, 1)
				f.applied(rows, time.Duration(age)*oneDay)
			}

			report := f.pass(f.longRunning(config.Retention{}))

			require.Len(t, report.DaysDropped, c.days)
			require.Equal(t, c.applied, report.InboxRows)
		})
	}
}

func TestASettingIsStoredWhileAnotherProcessDoesTheCleanup(t *testing.T) {
	f := newFixture(t)
	f.pastDay(10, 1)
	f.exec(`UPDATE tailrace.housekeeping SET holder = 'another', expires_at = 'infinity'`)
	_, err := f.keeper(config.Retention{History: 90 * oneDay}).Pass(t.Context())
	require.ErrorIs(t, err, ErrBusy)
	f.exec(`UPDATE tailrace.housekeeping SET holder = NULL`)

	require.Empty(t, f.pass(f.keeper(config.Retention{})).DaysDropped)
}

func TestTheLongestSettingHoldsUntilNobodyHasAskedForItForADay(t *testing.T) {
	f := newFixture(t)
	oldest, older := f.pastDay(70, 1), f.pastDay(40, 1)
	long, middle, short := f.longRunning(config.Retention{History: 90 * oneDay}), f.longRunning(config.Retention{History: 60 * oneDay}),
		f.longRunning(config.Retention{History: 30 * oneDay})
	dropped := func(keepers ...*Keeper) (days []string) {
		for _, k := range keepers {
			days = append(days, f.pass(k).DaysDropped...)
		}
		f.wait(oneDay)
		return days
	}

	require.Empty(t, dropped(long, short, middle))
	require.Empty(t, dropped(short, middle, long), "as when the longest is a daily job's")
	require.Empty(t, dropped(short, middle))
	require.Equal(t, []string{oldest}, dropped(short, middle))
	require.Empty(t, dropped(short))
	require.Empty(t, dropped(f.keeper(config.Retention{History: 30 * oneDay})), "the others may be about to start too")
	require.Equal(t, []string{older}, dropped(short))
}
