package store

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lib/pq"
)

// Retention is the retention settings that processes have asked for.
type Retention struct{ db *DB }

// RetentionSetting names one of them.
type RetentionSetting string

// The periods are in seconds. OmitPayloads is 1 or 0.
const (
	HistorySeconds RetentionSetting = "history"
	InboxSeconds   RetentionSetting = "inbox"
	OmitPayloads   RetentionSetting = "omit_payloads"
)

// RetentionRequest has the settings that a process was given.
type RetentionRequest map[RetentionSetting]int64

// columns has a fixed order, so that two requests cannot deadlock.
func (r RetentionRequest) columns() (settings pq.StringArray, values pq.Int64Array) {
	for _, setting := range slices.Sorted(maps.Keys(r)) {
		settings, values = append(settings, string(setting)), append(values, r[setting])
	}
	return settings, values
}

// StoredRetention is a value that has been asked for.
type StoredRetention struct {
	Setting RetentionSetting `json:"setting"`
	Value   int64            `json:"value"`
	// Age is the seconds since it was last asked for. A guess of the migration has none.
	Age *float64 `json:"age"`
}

// StoredRetentions lists them all, by ascending value.
func StoredRetentions() Query {
	return query(`SELECT setting, value, date_part('epoch', now() - asked_at) AS age FROM {schema}.retention ORDER BY value`)
}

// payloadsOmitted is true if the database is set to keep history without payloads.
const payloadsOmitted = `EXISTS (SELECT FROM {schema}.retention WHERE setting = 'omit_payloads' AND value = 1)`

const (
	askedFor     = `unnest($1::text[], $2::bigint[]) AS asked (setting, value)`
	askRetention = `INSERT INTO {schema}.retention (setting, value, asked_at) SELECT setting, value, now() FROM ` + askedFor + `
		ON CONFLICT (setting, value) DO UPDATE SET asked_at = excluded.asked_at`
)

// Ask stores a request. It then deletes the guesses at its settings, and their
// values that nobody has asked for in the time stale.
func (r *Retention) Ask(ctx context.Context, request RetentionRequest, stale time.Duration) error {
	settings, values := request.columns()
	return r.db.short(ctx, func(ctx context.Context, tx Tx) error {
		if _, err := r.db.execIn(ctx, tx, askRetention, settings, values); err != nil {
			return err
		}
		_, err := r.db.execIn(ctx, tx, `
			DELETE FROM {schema}.retention WHERE (setting, value) IN (
				SELECT setting, value FROM {schema}.retention
				WHERE setting = ANY ($1::text[]) AND (asked_at IS NULL OR now() - asked_at > make_interval(secs => $2))
				FOR UPDATE SKIP LOCKED)`, settings, stale.Seconds())
		return err
	})
}

// Impose stores a request in tx, and deletes the higher values, which it counts.
func (r *Retention) Impose(ctx context.Context, tx Tx, request RetentionRequest) (int, error) {
	settings, values := request.columns()
	if _, err := r.db.execIn(ctx, tx, askRetention, settings, values); err != nil {
		return 0, err
	}
	n, err := r.db.execIn(ctx, tx, `DELETE FROM {schema}.retention r USING `+askedFor+`
		WHERE r.setting = asked.setting AND r.value > asked.value`, settings, values)
	return int(n), err
}
