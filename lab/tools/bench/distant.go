package main

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-go/tailrace/lab/servers"
)

// databaseOneWay is less than half of 2 ms because timers fire late.
const databaseOneWay = 900 * time.Microsecond

// distantDatabase has the contenders that start from now on reach PostgreSQL
// through a proxy that delays. The benchmark's own connections stay direct.
func distantDatabase(ctx context.Context, t *trial) (err error) {
	if t.databaseProxy, err = servers.StartProxy(t.postgres.Addr()); err != nil {
		return err
	}
	t.cleanup(t.databaseProxy.Close)
	t.databaseProxy.Delay(databaseOneWay)
	t.cfg.DatabaseURL = strings.Replace(t.cfg.DatabaseURL, t.postgres.Addr(), t.databaseProxy.Addr(), 1)
	db, err := sql.Open("postgres", t.cfg.DatabaseURL)
	if err != nil {
		return err
	}
	defer db.Close()
	trip, err := roundTrip(ctx, db.PingContext)
	t.settings = append(t.settings, "the database at "+trip)
	return err
}

// roundTrip gives the median time of a ping, in words.
func roundTrip(ctx context.Context, ping func(context.Context) error) (string, error) {
	trips := make([]time.Duration, 21)
	for i := range trips {
		began := time.Now()
		if err := ping(ctx); err != nil {
			return "", err
		}
		trips[i] = time.Since(began)
	}
	slices.Sort(trips)
	return fmt.Sprintf("a measured round trip of %.1f ms", milliseconds(trips[len(trips)/2])), nil
}
