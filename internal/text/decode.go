package text

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// DecodeError rewords a decoder's error without the input, which those of
// encoding/json and of a field's own decoder quote.
func DecodeError(err error) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("it is not JSON, at byte %d", syntax.Offset)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kind, _, _ := strings.Cut(mismatch.Value, " ")
		return fmt.Errorf("field %q has a JSON %s that does not fit %s", mismatch.Field, kind, mismatch.Type)
	}
	return fmt.Errorf("a field's own decoder refused its value, with a %T", err)
}
