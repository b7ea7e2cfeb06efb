package admin

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/zlib"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strings"

	"github.com/google/uuid"
)

// target is one thing to change. An event has handler 0.
type target struct {
	Handler int32  `json:"handler_id"`
	Seq     int64  `json:"seq"`
	ID      string `json:"id"`
	// Version is another once the thing is no longer as it was shown.
	Version uint32 `json:"-"`
}

func versionOf(state string) uint32 { return crc32.ChecksumIEEE([]byte(state)) }

func (t target) compare(other target) int {
	return cmp.Or(cmp.Compare(t.Handler, other.Handler), cmp.Compare(t.Seq, other.Seq))
}

func (t target) cursor() string { return fmt.Sprintf("%d-%d", t.Handler, t.Seq) }

// place is t without what can change or is not in a preview.
func (t target) place() target { return target{Handler: t.Handler, Seq: t.Seq} }

func columns(targets []target) (ids []string, seqs []int64) {
	for _, t := range targets {
		ids, seqs = append(ids, t.ID), append(seqs, t.Seq)
	}
	return ids, seqs
}

// preview is all that a dry run showed. The caller keeps it, as [Result.Preview], so a dry run
// writes nothing and any instance can take the confirmation. It grants nothing: whoever
// may send one may also make the change without it.
type preview struct {
	change uuid.UUID
	// request is a digest of the action and the filter.
	request [8]byte
	// targets have no IDs, which would make up most of the size.
	targets []target
}

func requestDigest(action, asked string) [8]byte {
	sum := sha256.Sum256([]byte(action + " " + asked))
	return [8]byte(sum[:])
}

// marshal writes each number as its difference from the one before, which is small.
func (p preview) marshal() []byte {
	out := binary.AppendUvarint(append(p.change[:], p.request[:]...), uint64(len(p.targets)))
	var last target
	for _, t := range p.targets {
		out = binary.AppendVarint(out, int64(t.Handler-last.Handler))
		out = binary.AppendVarint(out, t.Seq-last.Seq)
		out = binary.AppendVarint(out, int64(int32(t.Version-last.Version)))
		last = t
	}
	return out
}

func (p preview) digest() string {
	sum := sha256.Sum256(p.marshal())
	return hex.EncodeToString(sum[:8])
}

func (p preview) String() string {
	var packed bytes.Buffer
	w := zlib.NewWriter(&packed)
	_, _ = w.Write(p.marshal()) // a Buffer takes everything
	_ = w.Close()
	return base64.RawURLEncoding.EncodeToString(packed.Bytes())
}

var errDamagedPreview = invalid("the preview is damaged or cut short: make a new one, and pass it on unchanged")

func parsePreview(given string) (p preview, err error) {
	unpacked, err := zlib.NewReader(base64.NewDecoder(base64.RawURLEncoding, strings.NewReader(strings.TrimSpace(given))))
	if err != nil {
		return p, errDamagedPreview
	}
	r := bufio.NewReader(unpacked)
	_, errChange := io.ReadFull(r, p.change[:])
	_, errRequest := io.ReadFull(r, p.request[:])
	count, errCount := binary.ReadUvarint(r)
	if cmp.Or(errChange, errRequest, errCount) != nil || count > maxBulk {
		return p, errDamagedPreview
	}
	var last target
	for range count {
		handler, errHandler := binary.ReadVarint(r)
		seq, errSeq := binary.ReadVarint(r)
		version, errVersion := binary.ReadVarint(r)
		if cmp.Or(errHandler, errSeq, errVersion) != nil {
			return p, errDamagedPreview
		}
		last = target{Handler: last.Handler + int32(handler), Seq: last.Seq + seq, Version: last.Version + uint32(version)}
		p.targets = append(p.targets, last)
	}
	if _, err := r.ReadByte(); !errors.Is(err, io.EOF) { // the checksum is checked at the end
		return p, errDamagedPreview
	}
	return p, nil
}
