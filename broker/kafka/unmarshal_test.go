package kafka

import (
	"encoding/json"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/internal/header"
)

func FuzzAnyRecordBecomesAMessageWithItsIDAndPayload(f *testing.F) {
	for _, packed := range []string{``, `null`, `{"a":"b"}`, `{"a":null}`, `{"a":[]}`, `{"a":["AA==","/w=="]}`, `{"a":1}`, `[`, `{"ce_type":"x"}`, `{"_watermill_message_uuid":"x"}`} {
		f.Add([]byte("e1"), []byte(packed), []byte(header.Type), []byte("Created"), []byte("{}"))
	}
	f.Fuzz(func(t *testing.T, id, packed, name, value, payload []byte) {
		record := &sarama.ConsumerMessage{Value: payload, Headers: []*sarama.RecordHeader{
			{Key: name, Value: value}, {Key: []byte(header.UUID), Value: id}, {Key: []byte(header.Packed), Value: packed},
		}}
		msg, err := unmarshaler{}.Unmarshal(record)
		require.NoError(t, err)
		require.Equal(t, string(id), msg.UUID)
		require.Equal(t, payload, []byte(msg.Payload))
		if len(packed) > 0 && !json.Valid(packed) {
			require.Equal(t, string(packed), msg.Metadata[header.Packed], "what cannot be unpacked is kept")
		}
		if string(name) == header.Type && len(value) > 0 {
			require.Equal(t, string(value), msg.Metadata[header.Type])
		}
		require.NotContains(t, msg.Metadata, header.UUID, "Watermill's marshaler refuses such a message")
	})
}
