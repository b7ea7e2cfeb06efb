package config

import (
	"context"
	"errors"
	"io"
	"time"
)

// The periods of a database that no process has given any.
const (
	DefaultHistoryRetention = 7 * 24 * time.Hour
	DefaultInboxRetention   = 14 * 24 * time.Hour
)

// Retention says how long finished work is kept. Unsent events, parked messages
// and dead letters are kept for ever.
//
// The database stores what is set here. A field that is unset goes by the stored
// value, so [Config.Resolve] leaves it zero.
type Retention struct {
	// History is how long sent events can be traced and sent again.
	History time.Duration
	// Inbox is how long a repeat of a message is recognised. Keep it above the
	// broker's retention.
	Inbox time.Duration
	// OmitPayloads keeps history without payloads. Its events can be traced, but
	// not sent again.
	OmitPayloads bool
	// KeepPayloads undoes a stored OmitPayloads, as TAILRACE_HISTORY_OMIT_PAYLOADS=false does.
	KeepPayloads bool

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
	return []Setting{
		storedPeriod("HISTORY_RETENTION", "Retention.History", &r.History, DefaultHistoryRetention, "how long sent events stay in history"),
		storedPeriod("INBOX_RETENTION", "Retention.Inbox", &r.Inbox, DefaultInboxRetention,
			"how long a repeat of a message is recognised; keep it above the broker's retention"),
		r.payloadSetting(),
		plain("ARCHIVE_DIR", "Retention.ArchiveDir", &r.ArchiveDir,
			"existing directory that gets each day of history before it is dropped", r.onlyArchive),
	}
}

// storedPeriod stays zero when it is unset: a default must not replace the stored value.
func storedPeriod(name, field string, p *time.Duration, usual time.Duration, help string) Setting {
	s := duration(name, field, p, usual, time.Second, help)
	check := s.check
	s.check = func() (string, error) {
		if *p == 0 {
			return "", nil
		}
		return check()
	}
	return s
}

// payloadSetting tells a typed false from no value.
func (r *Retention) payloadSetting() Setting {
	s := toggle("HISTORY_OMIT_PAYLOADS", "Retention.OmitPayloads", &r.OmitPayloads,
		"keep history without payloads; its events can be traced, but not sent again")
	parse := s.parse
	s.parse = func(text string) error {
		err := parse(text)
		r.KeepPayloads = err == nil && !r.OmitPayloads
		return err
	}
	return s
}

func (r *Retention) onlyArchive(dir string) (string, error) {
	if dir != "" && r.Archive != nil {
		return dir, errors.New("set either this or Retention.Archive, not both")
	}
	return dir, nil
}
