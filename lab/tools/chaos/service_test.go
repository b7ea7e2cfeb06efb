package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/lib/pq"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

func TestOnlyAnUnreachableDatabaseIsTriedAgain(t *testing.T) {
	for _, err := range []error{io.EOF, context.DeadlineExceeded, &pq.Error{Code: "57P03"}, &pq.Error{Code: "25006"}} {
		require.True(t, isUnreachable(fmt.Errorf("begin: %w", err)), err)
	}
	for _, err := range []error{errors.New("a mistake"), app.ErrHandlerIdentity, &pq.Error{Code: "40P01"}, &pq.Error{Code: "23505"}} {
		require.False(t, isUnreachable(err), err)
	}

	unmigrated, err := json.Marshal(service{Role: config.RolePublisher, DatabaseURL: testenv.DatabaseURL(t)})
	require.NoError(t, err)
	require.ErrorIs(t, serve(t.Context(), string(unmigrated)), migrations.ErrOutdated)
}
