package app

import (
	"context"
	"fmt"
	"time"

	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/internal/store"
)

const (
	// rolloutTime is how long instances of the first release are taken to run beside the
	// first of this one. Until then either may repeat the other's call.
	rolloutTime = time.Hour
	// groupLookupTimeout keeps a broker that is down from holding up the start.
	groupLookupTimeout = 5 * time.Second
)

// groupLookup is a broker that knows whether anyone reads as a group.
type groupLookup interface {
	HasMembers(ctx context.Context, group string) (bool, error)
}

// callKeys fixes, once, when a handler that the first release has run gets keys of its own.
func (a *App) callKeys(ctx context.Context, r *store.Registration, peers []*consume.Handler) (keys consume.CallKeys, err error) {
	if !consume.MakesCalls(peers) {
		return keys, nil
	}
	from := r.OwnKeysFrom
	if !from.Valid {
		if from.Int64, err = a.store.Handlers.FixOwnKeys(ctx, r.Handler, a.rolloutLeft(ctx, r.Group)); err != nil {
			return keys, fmt.Errorf("handler %q: %w", r.Name, err)
		}
	}
	if keys.Group = r.Group; from.Int64 != 0 {
		keys.From = time.UnixMicro(from.Int64)
	}
	return keys, nil
}

func (a *App) rolloutLeft(ctx context.Context, group string) time.Duration {
	ctx, cancel := context.WithTimeout(ctx, groupLookupTimeout)
	defer cancel()
	if lookup, ok := a.broker.(groupLookup); ok {
		if running, err := lookup.HasMembers(ctx, group); err == nil && !running {
			return 0
		}
	}
	return rolloutTime
}
