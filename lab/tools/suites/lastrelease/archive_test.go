//go:build upgrade

package lastrelease

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/lib/pq"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/testenv"
)

// archive is a day of history that has left the database.
type archive struct {
	day    string
	events []string // each as its id, topic, key and payload
}

// archiveHistory moves all of history back to one expired day, and has r's cleanup archive it.
func (s *shop) archiveHistory(r release, daysAgo int) archive {
	day := time.Now().UTC().AddDate(0, 0, -daysAgo)
	a := archive{day: day.Format(time.DateOnly)}
	testenv.Exec(s, s.db, fmt.Sprintf(`
		CREATE TABLE tailrace.outbox_history_%s PARTITION OF tailrace.outbox_history FOR VALUES FROM ('%sZ') TO ('%sZ');
		UPDATE tailrace.outbox_history SET finished_at = '%[2]s 12:00Z'`,
		day.Format("20060102"), a.day, day.AddDate(0, 0, 1).Format(time.DateOnly)))
	a.events = testenv.Value[pq.StringArray](s, s.db, `
		SELECT array_agg(concat_ws(' ', id, topic, aggregate_id, convert_from(payload, 'UTF8'))) FROM tailrace.outbox_history`)
	require.NotEmpty(s, a.events)
	testenv.Eventually(s, "the day to be dropped", func() bool {
		cli[struct{}](s, r, "cleanup", "--history-retention", "7d", "--inbox-retention", "14d")
		return testenv.Value[bool](s, s.db, `SELECT NOT EXISTS (SELECT FROM tailrace.outbox_history)`)
	})
	return a
}

// checkArchive reads an archive as the last release's manual describes it.
func (s *shop) checkArchive(a archive) {
	fields := regexp.MustCompile("`(\\w+)`").FindAllStringSubmatch(
		regexp.MustCompile(`(?m)\|[^|]*\|$`).ReplaceAllString(inManual(s.T, `(?s)\| Fields \| Meaning \|\n(.*?)\n\n`)[0], ""), -1)
	require.Len(s, fields, 20)
	paths, err := filepath.Glob(filepath.Join(s.archiveDir, "*-"+a.day+".jsonl.gz"))
	require.NoError(s, err)
	require.Len(s, paths, 1)
	file, err := os.Open(paths[0])
	require.NoError(s, err)
	defer file.Close()
	lines, err := gzip.NewReader(file)
	require.NoError(s, err)

	var events []string
	for decoder := json.NewDecoder(lines); decoder.More(); {
		var line json.RawMessage
		var present map[string]json.RawMessage
		var event struct {
			ID, Topic  string
			Key        string    `json:"aggregate_id"`
			FinishedAt time.Time `json:"finished_at"`
			Payload    []byte
		}
		require.NoError(s, decoder.Decode(&line))
		require.NoError(s, json.Unmarshal(line, &present))
		require.NoError(s, json.Unmarshal(line, &event))
		for _, field := range fields {
			require.Contains(s, present, field[1])
		}
		require.Equal(s, a.day, event.FinishedAt.UTC().Format(time.DateOnly))
		events = append(events, fmt.Sprintf("%s %s %s %s", event.ID, event.Topic, event.Key, event.Payload))
	}
	s.requireSame("the archive of "+a.day, a.events, events)

	erase := cli[struct {
		Unreached struct {
			ArchivedDays []string `json:"archived_days"`
		}
	}](s, current, "erase", deadReplayed, "--dry-run")
	require.Contains(s, erase.Unreached.ArchivedDays, a.day, "an erase names the archives that it cannot reach")
}
