package main

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/invopop/jsonschema"

	"github.com/fission-krm/fission-krm/internal/render/config"
)

func configSchema() (*jsonschema.Schema, error) {
	r := &jsonschema.Reflector{
		RequiredFromJSONSchemaTags: true, ExpandedStruct: true, Anonymous: true, Mapper: specialType,
	}
	err := r.AddGoComments("github.com/fission-krm/fission-krm", "internal/render/config",
		jsonschema.WithFullComment())
	if err != nil {
		return nil, err
	}
	schema := r.Reflect(&config.Config{})
	schema.Title = config.Kind
	checks := schema.Definitions["Checks"].Properties.Value("requests")
	delete(schema.Definitions, "Checks")
	for _, definition := range schema.Definitions {
		definition.Description = strings.Join(strings.Fields(definition.Description), " ")
		for _, name := range []string{"secrets", "configMaps"} { // null empties them
			if list, ok := definition.Properties.Get(name); ok {
				*list = jsonschema.Schema{Description: list.Description,
					AnyOf: []*jsonschema.Schema{{Type: list.Type, Items: list.Items}, {Type: "null"}}}
			}
		}
		check, ok := definition.Properties.Get("check")
		if ok && check.Ref != "" {
			*check = jsonschema.Schema{
				Description: check.Description, AnyOf: []*jsonschema.Schema{checks.Items, checks, {Type: "boolean"}},
			}
		}
		// A variable is a string, a reference, or null to remove it.
		if env, ok := definition.Properties.Get("env"); ok {
			env.AdditionalProperties = &jsonschema.Schema{
				AnyOf: []*jsonschema.Schema{{Type: "string"}, env.AdditionalProperties, {Type: "null"}},
			}
		}
	}
	return schema, nil
}

// specialType describes the types that are not written as they are held.
func specialType(t reflect.Type) *jsonschema.Schema {
	switch v := reflect.Zero(t).Interface().(type) {
	case config.Path, config.Pattern:
		return &jsonschema.Schema{Type: "string"}
	case config.Duration:
		return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{{Type: "string"}, {Type: "integer", Enum: []any{0}}}}
	case config.Raw:
		return &jsonschema.Schema{Type: "object"}
	case int:
		return &jsonschema.Schema{Type: "integer", Minimum: "0"}
	case map[string]*string:
		return &jsonschema.Schema{Type: "object", AdditionalProperties: &jsonschema.Schema{
			AnyOf: []*jsonschema.Schema{{Type: "string"}, {Type: "null"}},
		}}
	case config.Enum:
		schema := &jsonschema.Schema{Type: "string"}
		for _, value := range v.Values() {
			schema.Enum = append(schema.Enum, value)
		}
		return schema
	}
	return nil
}

func encodeSchema(schema *jsonschema.Schema) ([]byte, error) {
	data, err := json.MarshalIndent(schema, "", "  ")
	return append(data, '\n'), err
}

// reference returns the docs page, with a section for each type in the order that they are met.
func reference(schema *jsonschema.Schema) []byte {
	commands := commandReference()
	page := bytes.NewBuffer(slices.Clone(commands))
	names := []string{"Config"}
	var describe func(*jsonschema.Schema) string
	describe = func(s *jsonschema.Schema) string {
		var choices []string
		for _, value := range s.Enum {
			choices = append(choices, fmt.Sprintf("`%v`", value))
		}
		for _, alternative := range s.AnyOf {
			choices = append(choices, describe(alternative))
		}
		name := strings.TrimPrefix(s.Ref, "#/$defs/")
		switch {
		case name != "":
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
			anchor := strings.ToLower(name)
			if bytes.Contains(commands, []byte("# "+anchor+"\n")) { // the second heading of a name gets a number
				anchor += "-1"
			}
			return fmt.Sprintf("[%s](#%s)", name, anchor)
		case len(choices) > 0:
			return strings.Join(choices, ", ")
		case s.Items != nil:
			return "list of " + describe(s.Items)
		case s.AdditionalProperties != nil:
			return "map of " + describe(s.AdditionalProperties)
		}
		return s.Type
	}
	for i := 0; i < len(names); i++ { //nolint:intrange // It grows.
		section := schema
		if i > 0 {
			section = schema.Definitions[names[i]]
		}
		fmt.Fprintf(page, "\n## %s\n\n%s\n\n| Field | Type | Meaning |\n|---|---|---|\n", names[i], section.Description)
		for field := section.Properties.Oldest(); field != nil; field = field.Next() {
			meaning := strings.NewReplacer("*", `\*`, "\n", " ").Replace(field.Value.Description)
			if slices.Contains(section.Required, field.Key) {
				meaning = "Required. " + meaning
			}
			fmt.Fprintf(page, "| `%s` | %s | %s |\n", field.Key, describe(field.Value), meaning)
		}
	}
	return append(page.Bytes(), "\n"+rules...)
}

// rules is the end of the reference. Its links start from docs/.
//
//go:embed rules.md
var rules string
