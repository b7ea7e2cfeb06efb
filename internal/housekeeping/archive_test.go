package housekeeping

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
)

// onlyArchive returns the lines of the one file in dir.
func (f *fixture) onlyArchive(dir string) []string {
	f.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(f, err)
	require.Len(f, entries, 1)
	require.Regexp(f, `^test_\d+-[0-9a-f]{8}-\d{4}-\d\d-\d\d\.jsonl\.gz$`, entries[0].Name())
	compressed, err := os.ReadFile(filepath.Join(dir, entries[0].Name()))
	require.NoError(f, err)
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	require.NoError(f, err)
	content, err := io.ReadAll(reader)
	require.NoError(f, err)
	return strings.Split(strings.TrimSuffix(string(content), "\n"), "\n")
}

// payloads maps the number of each archived event to its payload.
func (f *fixture) payloads(dir string) map[int64][]byte {
	f.Helper()
	payloads := map[int64][]byte{}
	for _, line := range f.onlyArchive(dir) {
		var event struct {
			Seq     int64
			Payload []byte
		}
		require.NoError(f, json.Unmarshal([]byte(line), &event))
		require.NotContains(f, payloads, event.Seq)
		payloads[event.Seq] = event.Payload
	}
	return payloads
}

func TestAnArchiveLineIsTheWholeRow(t *testing.T) {
	f := newFixture(t)
	day, dir := f.pastDay(30, 1), t.TempDir()
	f.exec(`UPDATE tailrace.outbox_history SET payload = '\x00ff0a', headers = '{"note": "a\nb"}', aggregate_type = 'order',
		event_type = 'Made', content_type = 'a/b', correlation_id = 'c', causation_id = 'd', traceparent = 'e', error = 'f',
		broker_partition = 2, broker_offset = 3`)
	columns := f.count(`pg_attribute WHERE attrelid = 'tailrace.outbox_history'::regclass AND attnum > 0 AND NOT attisdropped`)

	f.pass(f.keeper(config.Retention{ArchiveDir: dir}))

	line := f.onlyArchive(dir)[0]
	require.JSONEq(t, `{"id": "event-0", "seq": 1, "topic": "orders", "aggregate_type": "order", "aggregate_id": "1",
		"event_type": "Made", "source": "shop", "content_type": "a/b", "correlation_id": "c", "causation_id": "d", "traceparent": "e",
		"created_at": "`+day+`T00:00:00Z", "finished_at": "`+day+`T00:00:00Z", "discarded": false, "error": "f",
		"partition": 2, "offset": 3, "erased": false, "headers": {"note": "a\nb"}, "payload": "AP8K"}`, line)
	var fields map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(line), &fields))
	require.Len(t, fields, columns, "a new column of history belongs in the archive")
}

func TestAnArchiveHasEachEventOfItsDayOnceAndIsReadInBoundedPages(t *testing.T) {
	f := newFixture(t)
	day, dir := f.pastDay(30, 2500), t.TempDir()
	f.pastDay(2, 5)
	f.exec(`UPDATE tailrace.outbox_history SET payload = CASE seq WHEN 1 THEN convert_to(repeat('x', 5000000), 'UTF8') WHEN 2 THEN ''::bytea END
		WHERE seq <= 3`)
	page, err := store.New(f.service, "tailrace").History.ReadDay(t.Context(), day, store.ArchivedEvent{})
	require.NoError(t, err)
	require.Equal(t, 1, len(page), "a page ends once it is large")

	f.pass(f.keeper(config.Retention{ArchiveDir: dir}))

	payloads := f.payloads(dir)
	require.Equal(t, 2500, len(payloads))
	require.Equal(t, 5000000, len(payloads[1]))
	require.Equal(t, []byte{}, payloads[2])
	require.Nil(t, payloads[3], "a tombstone")
}

func TestNothingIsDroppedWithoutACompleteArchive(t *testing.T) {
	f := newFixture(t)
	f.pastDay(30, 20)
	for message, retention := range map[string]config.Retention{
		"create the directory": {ArchiveDir: filepath.Join(t.TempDir(), "not mounted")},
		"the bucket is full": {Archive: func(_ context.Context, _ string, content io.Reader) error {
			_, err := io.Copy(io.Discard, content)
			return errors.Join(err, errors.New("the bucket is full"))
		}},
		"returned before the end": {Archive: func(_ context.Context, _ string, content io.Reader) error {
			_, err := content.Read(make([]byte, 10))
			return err
		}},
	} {
		f.applied(1, 15*oneDay)
		report, err := f.keeper(retention).Pass(t.Context())
		require.ErrorContains(t, err, message)
		require.Equal(t, 20, f.count(`tailrace.outbox_history`), message)
		require.Equal(t, 1, report.InboxRows, "the other steps go on")
	}

	_, err := f.keeper(config.Retention{}).Pass(t.Context())
	require.ErrorIs(t, err, errNoArchive, "a process that lacks the setting")
	require.Equal(t, 20, f.count(`tailrace.outbox_history`))
}

func TestAnEraseAtAnyPointOfArchivingIsNotUndone(t *testing.T) {
	for name, eraseAfter := range map[string]func(io.Reader) io.Reader{
		"the first bytes": func(content io.Reader) io.Reader { return io.LimitReader(content, 10) },
		"the last byte":   func(content io.Reader) io.Reader { return content },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			day, dir, s := f.pastDay(30, 20), t.TempDir(), store.New(f.owner, "tailrace")
			// Enough that does not compress for the stream to begin before the day is read.
			f.exec(`UPDATE tailrace.outbox_history SET payload = (SELECT string_agg(sha256(int4send(n)), '') FROM generate_series(1, 9000) n) WHERE seq = 1`)
			racing := f.keeper(config.Retention{Archive: func(ctx context.Context, name string, content io.Reader) error {
				start, err := io.ReadAll(eraseAfter(content))
				require.NoError(t, err)
				require.NoError(t, s.InTx(ctx, nil, func(tx store.Tx) error {
					_, err := s.History.Erase(ctx, tx, store.Erasure{AggregateID: "7"}, nil, 100)
					return err
				}))
				return directory(dir).store(ctx, name, io.MultiReader(bytes.NewReader(start), content))
			}})

			report := f.pass(racing)
			require.Empty(t, report.DaysDropped)
			require.True(t, report.More)

			require.Equal(t, []string{day}, f.pass(f.keeper(config.Retention{ArchiveDir: dir})).DaysDropped)
			payloads := f.payloads(dir)
			require.Nil(t, payloads[7])
			require.Equal(t, "secret of 8", string(payloads[8]))
		})
	}
}

func TestADirectoryKeepsOnlyWholeFiles(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, ".day.partial-1"), []byte("left by a crash"), 0o600))
	require.NoError(t, directory(dir).store(t.Context(), "day", strings.NewReader("whole")))

	broken := io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF))
	require.ErrorIs(t, directory(dir).store(t.Context(), "day", broken), io.ErrUnexpectedEOF)

	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, entries, 1)
	content, err := os.ReadFile(filepath.Join(dir, "day"))
	require.NoError(t, err)
	require.Equal(t, "whole", string(content))
}

func TestAWrongDirectoryShowsBeforeAnyDayExpires(t *testing.T) {
	f := newFixture(t)
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	for _, dir := range []string{file, file + "-missing"} {
		_, err := f.keeper(config.Retention{ArchiveDir: dir}).Pass(t.Context())
		require.ErrorContains(t, err, "TAILRACE_ARCHIVE_DIR")
	}
}

func TestTwoArchivesAreRefused(t *testing.T) {
	t.Parallel()
	_, err := config.Config{Retention: config.Retention{ArchiveDir: "archive", Archive: directory("other").store}}.Resolve()
	require.ErrorContains(t, err, "not both")
}

func TestAnArchiveThatHangsIsGivenUpAndDropsNothing(t *testing.T) {
	f := newFixture(t)
	f.pastDay(30, 20)
	k := f.keeper(config.Retention{Archive: func(ctx context.Context, _ string, _ io.Reader) error {
		<-ctx.Done()
		return ctx.Err()
	}})
	k.archiveStall = 1
	_, err := k.Pass(t.Context())
	require.ErrorIs(t, err, errStalled)
	require.Equal(t, 20, f.count(`tailrace.outbox_history`))
}
