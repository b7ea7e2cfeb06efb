package confluent

import (
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tailrace-go/tailrace/internal/schemas"
)

// maxPayloadBytes is the most that TAILRACE_MAX_PAYLOAD_BYTES can be.
const maxPayloadBytes = 32 << 20

// Wire reads and writes the bytes before a value.
var Wire = new(sr.ConfluentHeader)

// schemaID is a number, or the GUID that newer producers can send in a header.
type schemaID struct {
	number int
	guid   string
}

func (id schemaID) String() string {
	if id.guid != "" {
		return id.guid
	}
	return strconv.Itoa(id.number)
}

var (
	errTombstone = errors.New("it is a tombstone: take such records with outbox.Bytes or app.OnMessage")
	errNotFramed = errors.New("it is not in Confluent's wire format, which starts with a zero byte and a schema's id")
)

// split returns the id of r's schema, and what follows it.
func split(r schemas.Record) (id schemaID, body []byte, err error) {
	switch {
	case r.Payload == nil:
		return id, nil, errTombstone
	case len(r.Payload) > maxPayloadBytes:
		return id, nil, fmt.Errorf("it has %d bytes, over the limit of %d", len(r.Payload), maxPayloadBytes)
	case r.Header == "":
		id.number, body, err = Wire.DecodeID(r.Payload)
	default:
		if id.number, id.guid, body, err = Wire.DecodeIDOrGUID([]byte(r.Header)); len(body) == 0 {
			body = r.Payload
		} else { // Protobuf's message indexes
			body = append(body, r.Payload...)
		}
	}
	// To an id that is no int32 a registry answers as it does to a wrong URL, which is an outage.
	if err != nil || id.number > math.MaxInt32 || id.number < 0 {
		return id, nil, errNotFramed
	}
	return id, body, nil
}
