package housekeeping

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
	"github.com/tailrace-go/tailrace/internal/wait"
)

const (
	// A setting lapses when no process has asked for it in this time, and one asks for
	// another. That outlasts a restart, and the pause of a daily cron job.
	settingLapses = 25 * time.Hour
	// A process lets no setting lapse until it has run for this time. After a long
	// stop of everything, it may only be the first to be back.
	warmUp = 15 * time.Minute
)

// Policy is the retention of a database, as a process with its own settings finds it.
type Policy struct {
	own    config.Retention
	stored []store.StoredRetention
}

// ReadPolicy reads the stored settings in r.
func ReadPolicy(ctx context.Context, r *store.Report, own config.Retention) (Policy, error) {
	stored, err := store.Rows[store.StoredRetention](ctx, r, store.StoredRetentions())
	return Policy{own, stored}, err
}

// LoadPolicy is ReadPolicy in a report of its own.
func LoadPolicy(ctx context.Context, s *store.Store, own config.Retention) (Policy, error) {
	stored, err := store.Ask[store.StoredRetention](ctx, s, store.Timeout, store.StoredRetentions())
	if err != nil {
		return Policy{}, fmt.Errorf("read the stored retention: %w", err)
	}
	return Policy{own, stored}, nil
}

// History is how long sent events are kept.
func (p Policy) History() time.Duration {
	return cmp.Or(seconds(p.highest(store.HistorySeconds).Value), p.own.History, config.DefaultHistoryRetention)
}

// Inbox is how long resolved inbox rows are kept.
func (p Policy) Inbox() time.Duration {
	return cmp.Or(seconds(p.highest(store.InboxSeconds).Value), p.own.Inbox, config.DefaultInboxRetention)
}

func (p Policy) highest(setting store.RetentionSetting) store.StoredRetention {
	for _, s := range slices.Backward(p.stored) {
		if s.Setting == setting {
			return s
		}
	}
	return store.StoredRetention{}
}

// Conflicts describes each of the process's settings that another process's overrules.
func (p Policy) Conflicts() (conflicts []string) {
	request := Request(p.own)
	for _, s := range p.stored {
		if own, given := request[s.Setting]; given && s.Value > own && s.Age != nil && *s.Age <= settingLapses.Seconds() {
			conflicts = append(conflicts, fmt.Sprintf("%s is %s here, but a process asked for %s %s ago", variables[s.Setting],
				format(s.Setting, own), format(s.Setting, s.Value), text.Roughly(seconds(int64(*s.Age)))))
		}
	}
	return conflicts
}

// Guesses describes each period that the migration inferred, and that no setting has replaced.
func (p Policy) Guesses() (guesses []string) {
	for _, s := range p.stored {
		if s.Age == nil {
			guesses = append(guesses, fmt.Sprintf("%s is taken to be %s, from the age of the rows at the upgrade",
				variables[s.Setting], format(s.Setting, s.Value)))
		}
	}
	return guesses
}

var variables = map[store.RetentionSetting]string{
	store.HistorySeconds: "TAILRACE_HISTORY_RETENTION",
	store.InboxSeconds:   "TAILRACE_INBOX_RETENTION",
	store.OmitPayloads:   "TAILRACE_HISTORY_OMIT_PAYLOADS",
}

func format(setting store.RetentionSetting, value int64) string {
	if setting == store.OmitPayloads {
		return fmt.Sprint(value == 1)
	}
	return text.FormatDuration(seconds(value))
}

func seconds(n int64) time.Duration { return time.Duration(n) * time.Second }

// Request has the settings of r that were given.
func Request(r config.Retention) store.RetentionRequest {
	request := store.RetentionRequest{}
	for setting, period := range map[store.RetentionSetting]time.Duration{store.HistorySeconds: r.History, store.InboxSeconds: r.Inbox} {
		if period != 0 {
			request[setting] = int64(math.Ceil(period.Seconds()))
		}
	}
	if r.OmitPayloads {
		request[store.OmitPayloads] = 1
	} else if r.KeepPayloads {
		request[store.OmitPayloads] = 0
	}
	return request
}

// Describe gives a request as its variables would.
func Describe(request store.RetentionRequest) string {
	var terms []string
	for setting, value := range request {
		terms = append(terms, variables[setting]+"="+format(setting, value))
	}
	slices.Sort(terms)
	return strings.Join(terms, " ")
}

// agree stores this process's settings, and returns the policy that then holds.
func (k *Keeper) agree(ctx context.Context) (Policy, error) {
	if request := Request(k.cfg.Retention); len(request) > 0 {
		stale := settingLapses
		if time.Since(k.started) < warmUp {
			stale = math.MaxInt64
		}
		if err := k.store.Retention.Ask(ctx, request, stale); err != nil {
			return Policy{}, fmt.Errorf("store the retention settings: %w", err)
		}
	}
	policy, err := LoadPolicy(ctx, k.store, k.cfg.Retention)
	if err != nil {
		return policy, err
	}
	conflicts, guesses := policy.Conflicts(), policy.Guesses()
	if len(conflicts)+len(guesses) > 0 && time.Since(k.warned) > time.Hour {
		k.warned = time.Now()
		for _, conflict := range conflicts {
			k.cfg.Logger.WarnContext(ctx, conflict+`: that holds until a day after the last such process stops, or until "tailrace cleanup" is given another value`)
		}
		for _, guess := range guesses {
			k.cfg.Logger.WarnContext(ctx, guess+": set it")
		}
	}
	return policy, nil
}

// Announce keeps the settings of a process that does no housekeeping stored, until ctx ends.
func (k *Keeper) Announce(ctx context.Context) {
	for len(Request(k.cfg.Retention)) > 0 {
		switch _, err := k.agree(ctx); {
		case store.Misconfigured(err):
			k.cfg.Logger.WarnContext(ctx, "this process's role may not set the retention: give the setting to a forwarder or a consumer", "error", err)
			return
		case err != nil && ctx.Err() == nil:
			k.cfg.Logger.WarnContext(ctx, "cannot store the retention settings yet", "error", err)
		}
		if !wait.Sleep(ctx, interval) {
			return
		}
	}
}
