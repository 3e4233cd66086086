// Command genfields prints internal/fission/fields.json: the names and types of the
// fields in Fission's CRDs, taken from the release that this module requires.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/fission-krm/fission-krm/internal/fission"
)

type shape struct {
	Type     string            `json:"type"`
	Fields   map[string]string `json:"fields,omitempty"`
	Of       string            `json:"of,omitempty"`
	Required []string          `json:"required,omitempty"`
	Enum     []string          `json:"enum,omitempty"`
}

// table holds each distinct shape once, named after the first field that has it.
type table struct {
	names map[string]string // by encoded shape
	lines []string
}

func main() {
	out, err := exec.CommandContext(context.Background(), "go", "list", "-m", "-f", "{{.Dir}}",
		"github.com/fission/fission").Output()
	check(err)
	t := table{names: map[string]string{}}
	for _, kind := range fission.Kinds() {
		data, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(out)), "crds", "v1",
			"fission.io_"+strings.ToLower(string(kind))+"s.yaml"))
		check(err)
		var crd apiextensions.CustomResourceDefinition
		check(yaml.Unmarshal(data, &crd))
		t.add(string(kind), crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"])
	}
	fmt.Printf("{\n%s\n}\n", strings.Join(t.lines, ",\n"))
}

func (t *table) add(name string, schema apiextensions.JSONSchemaProps) string {
	var s shape
	switch {
	case schema.XIntOrString:
		return "quantity"
	case schema.XPreserveUnknownFields != nil, schema.Type == "object" && schema.Properties == nil &&
		schema.AdditionalProperties == nil:
		return "any"
	case schema.Type == "array":
		s = shape{Type: "list", Of: t.add(name+"Item", *schema.Items.Schema)}
	case schema.AdditionalProperties != nil:
		s = shape{Type: "map", Of: t.add(name+"Value", *schema.AdditionalProperties.Schema)}
	case schema.Type == "object":
		s = shape{Type: "object", Fields: map[string]string{}}
		for _, field := range slices.Sorted(maps.Keys(schema.Properties)) {
			s.Fields[field] = t.add(field, schema.Properties[field])
			if slices.Contains(schema.Required, field) && schema.Properties[field].Default == nil {
				s.Required = append(s.Required, field)
			}
		}
	case schema.Enum != nil:
		s = shape{Type: "enum", Enum: make([]string, len(schema.Enum))}
		for i, value := range schema.Enum {
			check(json.Unmarshal(value.Raw, &s.Enum[i]))
		}
	default:
		return schema.Type
	}
	encoded, err := json.Marshal(s)
	check(err)
	if known, ok := t.names[string(encoded)]; ok {
		return known
	}
	for base, i := name, 2; slices.Contains(slices.Collect(maps.Values(t.names)), name); i++ {
		name = fmt.Sprint(base, i)
	}
	t.names[string(encoded)] = name
	t.lines = append(t.lines, fmt.Sprintf("%q: %s", name, encoded))
	return name
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
