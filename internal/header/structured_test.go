package header_test

import (
	"encoding/json"
	"testing"
	"unicode/utf8"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/internal/header"
)

func FuzzStructuredCloudEventGivesBackItsIDAndData(f *testing.F) {
	f.Add("1", []byte(`{"n": 1}`))
	f.Add("\x00", []byte("\xff"))
	f.Add("", []byte(`"quoted"`))
	f.Fuzz(func(t *testing.T, id string, data []byte) {
		read := func(contentType string, payload []byte) header.CloudEvent {
			msg := message.NewMessage("", payload)
			msg.Metadata[header.ContentType] = contentType
			return header.CloudEventOf(msg)
		}
		const structured = "Application/CloudEvents+JSON; charset=utf-8"
		require.Equal(t, header.CloudEvent{Data: data}, read("application/json", data))
		if got := read(structured, data); !json.Valid(data) {
			require.Equal(t, header.CloudEvent{Data: data}, got, "the handler must get the payload, to report it")
		}

		forms := []map[string]any{{"data_base64": data}}
		if utf8.Valid(data) {
			forms = append(forms, map[string]any{"datacontenttype": "text/plain", "data": string(data)})
		}
		for _, envelope := range forms {
			envelope["id"] = id
			payload, err := json.Marshal(envelope)
			require.NoError(t, err)
			got := read(structured, payload)
			require.Equal(t, string(data), string(got.Data))
			require.True(t, got.ID == id || !utf8.ValidString(id))
		}
	})
}
