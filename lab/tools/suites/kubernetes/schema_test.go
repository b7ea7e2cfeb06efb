// Package kubernetes tests the manifests in deploy/kubernetes, with no cluster.
package kubernetes

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	root = "../../../.."
	// schemaModule has the API server's OpenAPI documents. It is downloaded and never
	// compiled: Kubernetes' Go types would add minutes to the build and the lint.
	schemaModule = "k8s.io/client-go@v0.37.2"
)

// manifests returns every document as JSON.
func manifests(t *testing.T) (documents [][]byte) {
	paths, err := filepath.Glob(root + "/deploy/kubernetes/*")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
			var document map[string]any
			if err = decoder.Decode(&document); errors.Is(err, io.EOF) {
				break
			}
			require.NoError(t, err, path)
			converted, err := json.Marshal(document)
			require.NoError(t, err, path)
			documents = append(documents, converted)
		}
	}
	return documents
}

// schemaOf refuses unknown fields, as kubectl does.
func schemaOf(t *testing.T, moduleDir, apiVersion, kind string) *jsonschema.Schema {
	file, group := "api__v1", "core.v1"
	if apiVersion != "v1" {
		file, group = "apis__"+strings.ReplaceAll(apiVersion, "/", "__"), strings.ReplaceAll(apiVersion, "/", ".")
	}
	content, err := os.ReadFile(filepath.Join(moduleDir, "openapi/openapitest/testdata", file+"_openapi.json"))
	require.NoError(t, err)
	var api struct {
		Components struct{ Schemas map[string]any }
	}
	require.NoError(t, json.Unmarshal(content, &api))
	for _, schema := range api.Components.Schemas {
		if object := schema.(map[string]any); object["properties"] != nil {
			object["additionalProperties"] = false
		}
	}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft4)
	require.NoError(t, compiler.AddResource("urn:api", map[string]any{"components": map[string]any{"schemas": api.Components.Schemas}}))
	schema, err := compiler.Compile("urn:api#/components/schemas/io.k8s.api." + group + "." + kind)
	require.NoError(t, err)
	return schema
}

func TestManifestsFitKubernetesSchema(t *testing.T) {
	t.Parallel()
	download := exec.CommandContext(t.Context(), "go", "mod", "download", "-json", schemaModule)
	download.Dir = t.TempDir() // outside the module, whose go.sum it would change
	output, err := download.Output()
	require.NoError(t, err, "%s", output)
	var module struct{ Dir string }
	require.NoError(t, json.Unmarshal(output, &module))

	for _, document := range manifests(t) {
		var o object
		require.NoError(t, json.Unmarshal(document, &o))
		schema := schemaOf(t, module.Dir, o.APIVersion, o.Kind)
		validate := func(document []byte) error {
			value, err := jsonschema.UnmarshalJSON(bytes.NewReader(document))
			require.NoError(t, err)
			return schema.Validate(value)
		}
		require.NoError(t, validate(document), "%s %s", o.Kind, o.Metadata.Name)
		require.ErrorContains(t, validate(bytes.ReplaceAll(document, []byte(`"name":`), []byte(`"nmae":`))), "nmae")
	}
}
