package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"time"

	"github.com/tailrace-go/tailrace/internal/schemas"
)

const (
	// decodeTimeout is all that a silent registry can delay [Admin.Show] by.
	decodeTimeout = 3 * time.Second
	// maxIndentedBytes bounds what is indented, which makes deep nesting many times as large.
	maxIndentedBytes = 16 << 10
)

// decodePayloads reads those in a schema registry's format. A failure leaves the rest of
// a detail as it is, since it may be the very fault that the operator looks into.
func (a *Admin) decodePayloads(ctx context.Context, details []Detail) {
	ctx, cancel := context.WithTimeout(ctx, decodeTimeout)
	defer cancel()
	for i := range details {
		d := &details[i]
		switch record := schemas.RecordOf(d.Headers, d.Payload); {
		case !record.IsFramed():
		case a.cfg.SchemaRegistry.URL == "":
			d.DecodeError = "it may need a schema registry, and " + schemas.ErrNoURL.Error()
		case a.schemas == nil:
			d.DecodeError = "this program links no schema registry's codec: use the CLI's show or dashboard"
		default:
			found, err := a.schemas.Describe(ctx, record)
			if d.Schema, d.Decoded = found.Schema, found.Value; err != nil {
				d.DecodeError = err.Error()
			}
		}
	}
}

// DecodedText returns Decoded for a person to read.
func (d Detail) DecodedText() []byte {
	var indented bytes.Buffer
	if len(d.Decoded) > maxIndentedBytes || json.Indent(&indented, d.Decoded, "", "  ") != nil {
		return d.Decoded
	}
	return indented.Bytes()
}
