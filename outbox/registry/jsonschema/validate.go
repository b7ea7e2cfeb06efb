package jsonschema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/tailrace-go/tailrace/internal/confluent"
	"github.com/tailrace-go/tailrace/internal/text"
)

const (
	maxDepth = 100
	// maxDigits bounds a number's length and its exponent: the validator works with exact
	// values, and 1e999999 has a million digits.
	maxDigits = 400
	// ownURL is the base of a schema that has no $id.
	ownURL = "tailrace://schemas/own"
)

type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("no $ref is fetched: give its schema with registry.References")
}

func compile(source *confluent.Source) (*jsonschema.Schema, error) {
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft7) // as in Confluent's registry
	compiler.UseLoader(noLoader{})
	if err := add(compiler, source, ownURL); err != nil {
		return nil, err
	}
	return compiler.Compile(ownURL)
}

// add puts source at an address, and its references where their names lead from there.
func add(compiler *jsonschema.Compiler, source *confluent.Source, address string) error {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(source.Text))
	if err != nil {
		return err
	}
	if err := compiler.AddResource(address, document); errors.As(err, new(*jsonschema.ResourceExistsError)) {
		return nil // two schemas refer to it
	} else if err != nil {
		return err
	}
	root, _ := document.(map[string]any)
	id, _ := root["$id"].(string)
	for _, ref := range source.Refs {
		at := new(url.URL)
		for _, step := range []string{address, id, ref.Name} {
			if at, err = at.Parse(step); err != nil {
				return err
			}
		}
		if err := add(compiler, ref, at.String()); err != nil {
			return err
		}
	}
	return nil
}

func parseDocument(document []byte) (any, error) {
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(document))
	if err != nil {
		return nil, errors.New("it is not JSON")
	}
	return value, checkLimits(value, 0)
}

func checkLimits(value any, depth int) error {
	if depth > maxDepth {
		return fmt.Errorf("it is nested over %d deep", maxDepth)
	}
	switch value := value.(type) {
	case json.Number:
		_, exponent, hasExponent := strings.Cut(strings.ToLower(string(value)), "e")
		if n, err := strconv.Atoi(exponent); len(value) > maxDigits || hasExponent && (err != nil || n > maxDigits || n < -maxDigits) {
			return fmt.Errorf("it has a number of over %d digits", maxDigits)
		}
	case []any:
		for _, item := range value {
			if err := checkLimits(item, depth+1); err != nil {
				return err
			}
		}
	case map[string]any:
		for _, member := range value {
			if err := checkLimits(member, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

// validate names the place in the schema, and not that in the document, whose keys can be data.
func validate(schema *jsonschema.Schema, document []byte) error {
	value, err := parseDocument(document)
	if err != nil {
		return err
	}
	err = schema.Validate(value)
	fault, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	for len(fault.Causes) > 0 {
		fault = fault.Causes[0]
	}
	rule := strings.Join(append([]string{strings.TrimPrefix(fault.SchemaURL, ownURL)}, fault.ErrorKind.KeywordPath()...), "/")
	if required, ok := fault.ErrorKind.(*kind.Required); ok {
		rule += ": it lacks " + strings.Join(required.Missing, ", ")
	}
	return errors.New("it breaks the schema's rule " + text.Clip(rule, 500))
}
