package cdc

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

const maxRetained = 128 << 20

// stream is an open replication stream. It keeps nothing of what passes, so the
// size of a transaction costs it no memory.
//
// Invariant: it never reports a flushed position. PostgreSQL would then take it for a
// standby whenever synchronous_standby_names has a *, and release commits that no
// real standby has. So its slot never moves, and is replaced after maxRetained bytes.
type stream struct {
	conn            *pgconn.PgConn
	committed       func()
	first, position pglogrepl.LSN
	// inserted is set once the transaction being streamed has shown an event.
	// PostgreSQL 14 also streams those that have none.
	inserted bool
}

// listen runs the stream in rounds. Each opens with a confirmation that asks for
// an answer, so a sound stream is never silent for long. It calls replace after
// each round in which the slot retains too much.
func (w *watcher) listen(ctx context.Context, conn *pgconn.PgConn, committed, replace func()) error {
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
		if s.position-s.first >= maxRetained {
			replace()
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

func (s *stream) reach(position pglogrepl.LSN) {
	s.first, s.position = cmp.Or(s.first, position), max(s.position, position)
}

// takeKeepalive is how the position moves while only other tables are written.
func (s *stream) takeKeepalive(body []byte) error {
	keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(body)
	if err != nil {
		return err
	}
	s.reach(keepalive.ServerWALEnd)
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
		s.reach(change.WALStart)
		s.inserted = false
	default:
	}
	return nil
}

// confirm never blocks for long: the few bytes sent before a silence is noticed
// fit in the socket's buffer.
func (s *stream) confirm(wantReply bool) error {
	// By hand, since pglogrepl would report the written position as flushed too. A
	// server that is shutting down waits for the written one.
	const epoch = 946_684_800_000_000 // PostgreSQL's, in microseconds since 1970
	update := []byte{pglogrepl.StandbyStatusUpdateByteID}
	for _, field := range []uint64{uint64(s.position), 0, 0, uint64(time.Now().UnixMicro() - epoch)} { // written, flushed, applied, now
		update = binary.BigEndian.AppendUint64(update, field)
	}
	if update = append(update, 0); wantReply {
		update[len(update)-1] = 1
	}
	s.conn.Frontend().Send(&pgproto3.CopyData{Data: update})
	return s.conn.Frontend().Flush()
}
