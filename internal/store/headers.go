package store

import (
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tailrace-go/tailrace/internal/text"
)

// Headers is a headers column. Broker headers are bytes and jsonb holds only
// text, so a header that is not text is stored as [name, value] in base64.
type Headers map[string]string

// Value implements driver.Valuer.
func (h Headers) Value() (driver.Value, error) {
	if len(h) == 0 {
		return nil, nil
	}
	stored := make(map[string]storedHeader, len(h))
	for name, value := range h {
		if text.Storable(name) && text.Storable(value) && !strings.HasPrefix(name, "\x01") {
			stored[name] = storedHeader{value: value}
		} else {
			stored[fmt.Sprintf("\x01%x", name)] = storedHeader{raw: &[2][]byte{[]byte(name), []byte(value)}}
		}
	}
	return jsonValue(stored)
}

// Scan implements sql.Scanner.
func (h *Headers) Scan(src any) error {
	*h = nil
	var stored map[string]storedHeader
	if err := scanJSON(src, &stored); err != nil || stored == nil {
		return err
	}
	*h = make(Headers, len(stored))
	for name, header := range stored {
		if header.raw != nil {
			name, header.value = string(header.raw[0]), string(header.raw[1])
		}
		(*h)[name] = header.value
	}
	return nil
}

type storedHeader struct {
	value string
	raw   *[2][]byte
}

func (h storedHeader) MarshalJSON() ([]byte, error) {
	if h.raw != nil {
		return json.Marshal(h.raw)
	}
	return json.Marshal(h.value)
}

func (h *storedHeader) UnmarshalJSON(data []byte) error {
	if data[0] == '[' {
		return json.Unmarshal(data, &h.raw)
	}
	return json.Unmarshal(data, &h.value)
}

// lineSeparators undoes the only escapes above ASCII that encoding/json writes for
// valid text. In a SQL_ASCII database, jsonb refuses them.
var lineSeparators = strings.NewReplacer(`\\`, `\\`, `\u2028`, "\u2028", `\u2029`, "\u2029")

// jsonValue encodes the value of a jsonb column.
func jsonValue[T any](value T) (driver.Value, error) {
	encoded, err := json.Marshal(value)
	return lineSeparators.Replace(string(encoded)), err
}

// scanJSON decodes a jsonb column, and leaves into as it is for a null.
func scanJSON[T any](src any, into *T) error {
	switch src := src.(type) {
	case nil:
		return nil
	case []byte:
		return json.Unmarshal(src, into)
	case string:
		return json.Unmarshal([]byte(src), into)
	}
	return fmt.Errorf("a jsonb column came as %T", src)
}
