package config

import (
	"context"
	"errors"
	"io"
	"time"
)

// Retention says how long finished work is kept. Unsent events, parked messages
// and dead letters are kept for ever.
type Retention struct {
	// History is how long sent events can be traced and sent again.
	History time.Duration
	// Inbox is how long a repeat of a message is recognised. Keep it above the
	// broker's retention.
	Inbox time.Duration
	// OmitPayloads keeps history without payloads. Its events can be traced, but
	// not sent again.
	OmitPayloads bool

	// ArchiveDir is an existing directory that gets each day of history, as gzip
	// JSON Lines, before the day is dropped.
	ArchiveDir string
	// Archive takes the place of ArchiveDir for any other storage. It must read
	// content to its end, and return nil only once all of it is durable. After an
	// error from content it should keep nothing. A name can come again, and then
	// replaces what was stored under it.
	Archive func(ctx context.Context, name string, content io.Reader) error `json:"-"`
}

func (r *Retention) settings() []Setting {
	const day = 24 * time.Hour
	return []Setting{
		duration("HISTORY_RETENTION", "Retention.History", &r.History, 7*day, time.Second, "how long sent events stay in history"),
		duration("INBOX_RETENTION", "Retention.Inbox", &r.Inbox, 14*day, time.Second,
			"how long a repeat of a message is recognised; keep it above the broker's retention"),
		toggle("HISTORY_OMIT_PAYLOADS", "Retention.OmitPayloads", &r.OmitPayloads,
			"keep history without payloads; its events can be traced, but not sent again"),
		plain("ARCHIVE_DIR", "Retention.ArchiveDir", &r.ArchiveDir,
			"existing directory that gets each day of history before it is dropped", r.onlyArchive),
	}
}

func (r *Retention) onlyArchive(dir string) (string, error) {
	if dir != "" && r.Archive != nil {
		return dir, errors.New("set either this or Retention.Archive, not both")
	}
	return dir, nil
}
