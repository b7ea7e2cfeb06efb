package admin_test

import (
	"encoding/base64"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// No cursor or name may reach the database as something that it cannot read.
func FuzzRequestsForScheduledEventsAndSagas(f *testing.F) {
	r := rigOn(f, testenv.DatabaseURL(f))
	r.schedule("soon", "walks", "a", 1)
	r.exec(`INSERT INTO tailrace.sagas (handler_id, id, started_at, data) VALUES (tailrace.handler_id('trip'), 'a', now(), '{}')`)
	for _, seed := range []string{
		"soon", "1-1", "253402300799999999-9223372036854775807", "9223372036854775807-1", "1--1", "\x00",
		`{"StartedAt":"2026-01-01T00:00:00Z","Handler":1,"ID":"a"}`, `{"ID":"\u0000"}`, `{"StartedAt":"0000-01-01T00:00:00Z"}`,
		`{"StartedAt":"2026-01-01T00:00:00+23:59"}`, `{"StartedAt":"9999-12-31T23:59:59.9999999-23:00"}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, given string) {
		cursor, dryRun := base64.RawURLEncoding.EncodeToString([]byte(given)), admin.Change{Actor: "a", Reason: "a test", DryRun: true}
		for _, err := range []error{
			errorOf(r.Scheduled(r.ctx, admin.ScheduledFilter{}, admin.Page{After: given})),
			errorOf(r.Scheduled(r.ctx, admin.ScheduledFilter{Topic: given, Key: given}, admin.Page{})),
			errorOf(r.CancelScheduled(r.ctx, admin.ScheduledFilter{Names: []string{given}}, dryRun)),
			errorOf(r.Sagas(r.ctx, admin.SagaFilter{}, admin.Page{After: cursor})),
			errorOf(r.EndSaga(r.ctx, "trip", given, dryRun)),
		} {
			if err != nil && !errors.Is(err, admin.ErrNotFound) {
				require.ErrorIs(t, err, admin.ErrInvalid)
			}
		}
	})
}
