package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jmoiron/sqlx"
)

// Instances is the processes that run each handler.
type Instances struct{ db *DB }

// HeartbeatInterval is how often an instance reports. One that has missed three is gone.
const HeartbeatInterval = 3 * time.Second

// Heartbeat is what a process says of one handler.
type Heartbeat struct {
	Handler int32          `json:"handler_id"`
	Inbox   int32          `json:"inbox_id"`
	Report  InstanceReport `json:"report"`
}

// InstanceReport gives lengths of time in seconds, since the clocks of two machines differ.
type InstanceReport struct {
	// Applied and Failed are a second, over the last half minute. CapWaiters is the
	// mean number of workers that have waited for the in-flight cap in that time.
	Applied    float64 `json:"applied"`
	Failed     float64 `json:"failed"`
	CapWaiters float64 `json:"cap_waiters"`
	RateLimit  float64 `json:"rate_limit"`
	// Partitions is those that it reads, and Unfinished what it holds of them.
	Partitions int `json:"partitions"`
	Unfinished int `json:"unfinished"`
	// Idle is the time since an attempt last ended, Stuck that for which the oldest message
	// of some partition has been the same, and Slowest the longest that an attempt may need.
	Idle    float64 `json:"idle"`
	Stuck   float64 `json:"stuck"`
	Slowest float64 `json:"slowest"`
	// OwnBroker is set for a broker that is neither Kafka nor RabbitMQ.
	OwnBroker bool `json:"own_broker"`
}

// Beat stores an instance's heartbeats, in one round trip that waits for no disk and no
// standby. It also forgets the instances of those handlers that have long been gone.
func (in *Instances) Beat(ctx context.Context, instance string, stopped bool, beats []Heartbeat) error {
	rows, err := json.Marshal(beats)
	if err != nil {
		return err
	}
	return in.db.once(ctx, func(ctx context.Context, q sqlx.ExtContext) error {
		_, err := q.ExecContext(ctx, in.db.sql(`
			WITH beats AS (SELECT * FROM jsonb_to_recordset($3::jsonb) AS b (handler_id integer, inbox_id integer, report jsonb)),
			forgotten AS (
				DELETE FROM {schema}.handler_instances WHERE ctid = ANY (ARRAY (
					SELECT ctid FROM {schema}.handler_instances
					WHERE handler_id IN (SELECT handler_id FROM beats) AND instance <> $1 AND seen_at < now() - interval '1 minute'
					FOR UPDATE SKIP LOCKED)))
			INSERT INTO {schema}.handler_instances (handler_id, inbox_id, instance, stopped, report)
			SELECT handler_id, inbox_id, $1, $2, report FROM beats, set_config('synchronous_commit', 'off', true)
			ON CONFLICT (handler_id, inbox_id, instance) DO UPDATE SET seen_at = now(), stopped = $2, report = excluded.report`),
			instance, stopped, string(rows))
		return err
	})
}

// HandlerInstances lists the heartbeats. One of a moved route is listed for both handlers:
// own is set for the one that runs it, and reads for the one whose consumer group it uses.
func HandlerInstances() Query {
	return query(`
		SELECT h.name AS handler, h.id = handler_id AS own, h.id = inbox_id AS reads, instance, started_at, seen_at, report,
			NOT stopped AND seen_at > now() - make_interval(secs => $1) AS live
		FROM {schema}.handler_instances JOIN {schema}.handlers h ON h.id IN (handler_id, inbox_id)
		ORDER BY h.name, started_at, instance`, 4*HeartbeatInterval.Seconds())
}
