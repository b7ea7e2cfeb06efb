package housekeeping

import (
	"bufio"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
)

var (
	errChanged = errors.New("the day changed while it was being archived")
	errStalled = errors.New("the archive has taken nothing for a long time: check its storage")
	errUnread  = errors.New("the function in Retention.Archive returned before the end of its content: have it read all, or return an error")
)

// archiveDay returns nil once the day, as it now is, has a durable archive.
func (k *Keeper) archiveDay(ctx context.Context, day string, report *Report) error {
	state, err := k.store.History.BeginArchive(ctx, day)
	if err != nil || state.Archived {
		return err
	}
	name := fmt.Sprintf("%s-%s.jsonl.gz", state.Outbox, day)
	k.cfg.Logger.InfoContext(ctx, "archiving a day of history", "name", name)

	// An archive that hangs would keep the lease, and so stop all housekeeping.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(k.archiveStall, func() { cancel(errStalled) })
	defer stall.Stop()

	content, sink := io.Pipe()
	var writing sync.WaitGroup
	var unwritten error
	writing.Go(func() {
		// A write to a pipe returns only once it has been read.
		unwritten = k.writeDay(ctx, day, state.Revision, progress{sink, func() { stall.Reset(k.archiveStall) }})
		sink.CloseWithError(unwritten)
	})
	err = k.archive(ctx, name, content)
	content.CloseWithError(errUnread)
	writing.Wait()
	if errors.Is(context.Cause(ctx), errStalled) {
		return errStalled
	}
	if err != nil && !errors.Is(unwritten, errChanged) {
		return err
	}
	if unwritten != nil {
		return unwritten
	}

	if err := k.store.History.FinishArchive(ctx, day, state.Revision); err != nil {
		return err
	}
	report.DaysArchived = append(report.DaysArchived, day)
	return nil
}

// progress tells of each write.
type progress struct {
	io.Writer
	made func()
}

func (p progress) Write(b []byte) (int, error) {
	defer p.made()
	return p.Writer.Write(b)
}

// writeDay holds no transaction while it writes, so slow storage keeps no
// snapshot open. It ends the gzip stream only if the revision still stands.
func (k *Keeper) writeDay(ctx context.Context, day string, revision int64, w io.Writer) error {
	buffered := bufio.NewWriterSize(w, 64<<10)
	compressed := gzip.NewWriter(buffered)
	lines := json.NewEncoder(compressed)
	lines.SetEscapeHTML(false)
	for last := (store.ArchivedEvent{}); ; {
		page, err := k.store.History.ReadDay(ctx, day, last)
		if err != nil {
			return err
		}
		if len(page) == 0 {
			break
		}
		for _, last = range page {
			if err := lines.Encode(last); err != nil {
				return err
			}
		}
	}
	unchanged, err := k.store.History.DayUnchanged(ctx, day, revision)
	if err != nil {
		return err
	}
	if !unchanged {
		return errChanged
	}
	return errors.Join(compressed.Close(), buffered.Flush())
}
