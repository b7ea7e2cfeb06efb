package cdc

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// stream is an open replication stream. It keeps nothing of what passes, so the
// size of a transaction costs it no memory.
//
// Invariant: it confirms whatever it has heard of, sent or not. Unsent events are
// in the table, so no WAL need be kept for them, however long the broker is down.
type stream struct {
	conn      *pgconn.PgConn
	committed func()
	position  pglogrepl.LSN
	// inserted is set once the transaction being streamed has shown an event.
	// PostgreSQL 14 also streams those that have none.
	inserted bool
}

// listen runs the stream in rounds. Each opens with a confirmation that asks for
// an answer, so a sound stream is never silent for long.
func (w *watcher) listen(ctx context.Context, conn *pgconn.PgConn, committed func()) error {
	s := &stream{conn: conn, committed: committed}
	length := min(w.timeout/4, time.Second)
	// Rounds are counted rather than time, so that a pause of this process is not
	// taken for the server's silence.
	for silent := time.Duration(0); silent < w.timeout; silent += length {
		heard, err := s.round(ctx, length)
		if err != nil {
			return fmt.Errorf("the replication stream broke: %w", err)
		}
		if heard {
			silent = -length
		}
	}
	return fmt.Errorf("the replication stream was silent for TAILRACE_CDC_TIMEOUT (%s): check the network and the server", w.timeout)
}

// round reports whether the server said anything.
func (s *stream) round(ctx context.Context, length time.Duration) (heard bool, err error) {
	if err := s.confirm(true); err != nil {
		return false, err
	}
	// A deadline on the socket, because watching a context for each message
	// would cost more than reading it.
	socket := s.conn.Conn()
	if err := socket.SetReadDeadline(time.Now().Add(length)); err != nil {
		return false, err
	}
	defer context.AfterFunc(ctx, func() { _ = socket.SetDeadline(time.Now()) })()
	for ctx.Err() == nil {
		msg, err := s.conn.ReceiveMessage(context.Background()) //nolint:contextcheck // see above
		if pgconn.Timeout(err) {
			break
		}
		if err != nil {
			return heard, err
		}
		heard = true
		if err := s.take(msg); err != nil {
			return heard, err
		}
	}
	return heard, ctx.Err()
}

func (s *stream) take(msg pgproto3.BackendMessage) error {
	switch msg := msg.(type) {
	case *pgproto3.ErrorResponse:
		return pgconn.ErrorResponseToPgError(msg)
	case *pgproto3.NoticeResponse:
		// From PostgreSQL 18 on, a dropped publication is only a warning, and the
		// stream goes on with nothing in it.
		if msg.Code == notInPrerequisiteState {
			return errors.New(msg.Message)
		}
	case *pgproto3.CopyDone, *pgproto3.CommandComplete:
		return errors.New("the server is shutting down")
	case *pgproto3.CopyData:
		if len(msg.Data) == 0 {
			return nil
		}
		switch kind, body := msg.Data[0], msg.Data[1:]; kind {
		case pglogrepl.PrimaryKeepaliveMessageByteID:
			return s.takeKeepalive(body)
		case pglogrepl.XLogDataByteID:
			return s.takeChange(body)
		}
	}
	return nil
}

// takeKeepalive is how the slot moves while only other tables are written.
func (s *stream) takeKeepalive(body []byte) error {
	keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(body)
	if err != nil {
		return err
	}
	s.position = max(s.position, keepalive.ServerWALEnd)
	if keepalive.ReplyRequested {
		return s.confirm(false)
	}
	return nil
}

func (s *stream) takeChange(body []byte) error {
	change, err := pglogrepl.ParseXLogData(body)
	if err != nil || len(change.WALData) == 0 {
		return err
	}
	switch pglogrepl.MessageType(change.WALData[0]) {
	case pglogrepl.MessageTypeInsert:
		// Only committed transactions are streamed, so the reader can start on a
		// large one before its end is here.
		if !s.inserted {
			s.committed()
		}
		s.inserted = true
	case pglogrepl.MessageTypeCommit:
		s.position, s.inserted = max(s.position, change.WALStart), false
	default:
	}
	return nil
}

// confirm never blocks for long: the few bytes sent before a silence is noticed
// fit in the socket's buffer.
func (s *stream) confirm(wantReply bool) error {
	return pglogrepl.SendStandbyStatusUpdate(context.Background(), s.conn,
		pglogrepl.StandbyStatusUpdate{WALWritePosition: s.position, ReplyRequested: wantReply})
}
