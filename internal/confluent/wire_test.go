package confluent

import (
	"bytes"
	"encoding/binary"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/internal/schemas"
)

func FuzzWireFormat(f *testing.F) {
	guid := "\x01" + "0123456789abcdef"
	for _, header := range []string{"", "\x00\x00\x00\x00\x07", "\x00\x80\x00\x00\x00", guid, guid + "\x02\x02", guid[:9], "\x02"} {
		for _, payload := range []string{"", "\x00\x00\x00\x01", "\x00\x00\x00\x01\x02value", "\x00\xff\xff\xff\xff", "{}"} {
			f.Add(header, []byte(payload))
		}
	}
	f.Fuzz(func(t *testing.T, header string, payload []byte) {
		payload = append([]byte{}, payload...) // nil is a tombstone
		framed, frameBytes := append([]byte(header), payload...), len(header)
		if header == "" {
			frameBytes = len(payload)
		}
		id, body, err := split(schemas.Record{Payload: payload, Header: header})
		switch {
		case frameBytes >= 5 && framed[0] == 0 && binary.BigEndian.Uint32(framed[1:]) <= math.MaxInt32:
			require.NoError(t, err)
			require.Equal(t, schemaID{number: int(binary.BigEndian.Uint32(framed[1:]))}, id)
			require.True(t, bytes.Equal(framed[5:], body))
		case len(header) >= 17 && header[0] == 1:
			require.NoError(t, err)
			require.Regexp(t, `^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`, id.String(), "it goes into a URL")
			require.True(t, bytes.Equal(framed[17:], body))
		default:
			require.ErrorIs(t, err, errNotFramed)
		}
	})
}
