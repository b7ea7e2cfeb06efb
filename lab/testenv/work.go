package testenv

import (
	"context"
	"database/sql"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Background runs fn until stop is called, which returns fn's error. If the test
// ends first, fn is stopped then and must return nil.
func Background(t testing.TB, fn func(context.Context) error) (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- fn(ctx) }()
	asked := false
	finish := sync.OnceValue(func() error { cancel(); return <-done })
	t.Cleanup(func() {
		if !asked {
			assert.NoError(t, finish())
		}
	})
	return func() error { asked = true; return finish() }
}

// Execer is a pool, a connection or a transaction.
type Execer interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// Exec runs a statement that must succeed.
func Exec(t testing.TB, db Execer, query string, args ...any) {
	t.Helper()
	_, err := db.ExecContext(context.Background(), query, args...)
	require.NoError(t, err)
}

// Value returns the one value that a query selects.
func Value[T any](t testing.TB, db *sql.DB, query string, args ...any) (value T) {
	t.Helper()
	require.NoError(t, db.QueryRow(query, args...).Scan(&value))
	return value
}

// Until waits for a query to select true. An error counts as false, since the
// server may be restarting.
func Until(t testing.TB, db *sql.DB, query string, args ...any) {
	t.Helper()
	Eventually(t, query, func() (holds bool) {
		return db.QueryRow(query, args...).Scan(&holds) == nil && holds
	})
}
