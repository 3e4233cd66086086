package fission

import (
	"cmp"
	_ "embed" // for fields.json
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// fieldsJSON is the shape of each kind's spec, which `make generate` takes from Fission's CRDs.
//
//go:embed fields.json
var fieldsJSON []byte

// shape is a type in fields.json. Others refer to it by name.
type shape struct {
	Type     string            `json:"type"`
	Fields   map[string]string `json:"fields"`
	Of       string            `json:"of"`
	Required []string          `json:"required"`
	Enum     []string          `json:"enum"`
}

var shapes = sync.OnceValue(func() (all map[string]shape) {
	if err := json.Unmarshal(fieldsJSON, &all); err != nil {
		panic("the embedded fields.json is damaged: " + err.Error())
	}
	return all
})

// Mismatch is a place where a spec is not what Fission's CRD allows.
type Mismatch struct {
	// Path leads from the spec through keys and list indexes.
	Path []string
	Line int
	// Unknown means that the field does not exist in KnownVersion.
	Unknown bool
	Message string
}

// Field returns the path as in spec.podspec.containers[0].name.
func (m Mismatch) Field() string {
	field := "spec"
	for _, step := range m.Path {
		if _, err := strconv.Atoi(step); err == nil {
			field += "[" + step + "]"
		} else {
			field += "." + step
		}
	}
	return field
}

// CheckPatch checks a part of a spec, which need not have the required fields.
func CheckPatch(kind Kind, spec *yaml.Node) []Mismatch {
	return (&conformer{allowsPlaceholders: true}).run(kind, spec)
}

// Normalize reads a spec as Fission's CLI does, in place: keys and enumerated
// values get their proper letter case, scalars get the type of their field,
// required fields their zero value, and nulls and unknown fields are dropped.
// It returns the unknown fields.
func Normalize(kind Kind, spec *yaml.Node) []Mismatch {
	return slices.DeleteFunc((&conformer{repair: true}).run(kind, spec), func(m Mismatch) bool { return !m.Unknown })
}

type conformer struct {
	whole, repair, allowsPlaceholders bool
	path                              []string
	mismatches                        []Mismatch
}

func (c *conformer) run(kind Kind, spec *yaml.Node) []Mismatch {
	if _, known := shapes()[string(kind)]; known {
		c.check(string(kind), spec)
	}
	return c.mismatches
}

func (c *conformer) report(n *yaml.Node, unknown bool, format string, args ...any) {
	c.mismatches = append(c.mismatches, Mismatch{slices.Clone(c.path), n.Line, unknown, fmt.Sprintf(format, args...)})
}

func (c *conformer) below(step string, check func()) {
	c.path = append(c.path, step)
	check()
	c.path = c.path[:len(c.path)-1]
}

func (c *conformer) check(name string, n *yaml.Node) {
	s, compound := shapes()[name]
	if !compound {
		s.Type = name
	}
	if node.IsNull(n) || s.Type == "any" {
		return
	}
	if c.repair && n.Kind == yaml.ScalarNode && misfit(s.Type, n) != "" {
		retype(s.Type, n)
	}
	if want := misfit(s.Type, n); want != "" {
		if placeholder := text.Placeholder(n.Value); placeholder != "" {
			want = strings.TrimSuffix(want, ", without quotes") + "; " + text.PlaceholderAdvice(placeholder)
		}
		c.report(n, false, "must be %s", want)
		return
	}
	if c.allowsPlaceholders && hasFluxPlaceholder(n.Value) {
		return
	}
	switch s.Type {
	case "object":
		c.checkObject(s, n)
	case "map":
		for key, value := range node.Entries(n) {
			c.below(key.Value, func() { c.check(s.Of, value) })
		}
	case "list":
		for i, item := range n.Content {
			c.below(strconv.Itoa(i), func() { c.check(s.Of, item) })
		}
	case "quantity":
		_, err := resource.ParseQuantity(n.Value)
		if err != nil && c.path[len(c.path)-1] != "port" {
			// A port may be a name.
			c.report(n, false, "%q is not a quantity; write it like 128Mi or 100m", n.Value)
		}
	case "enum":
		if c.repair {
			n.Value = properCase(n.Value, s.Enum)
		}
		if !slices.Contains(s.Enum, n.Value) {
			c.report(n, false, "unknown value %q; %s", n.Value, text.Suggest(n.Value, s.Enum))
		}
	}
}

// misfit says what n should be, if it is not of the type.
func misfit(typ string, n *yaml.Node) string {
	tag := n.ShortTag()
	switch {
	case (typ == "object" || typ == "map") && n.Kind != yaml.MappingNode:
		return "a map"
	case typ == "list" && n.Kind != yaml.SequenceNode:
		return "a list"
	case (typ == "string" || typ == "enum") && tag != yaml.NodeTagString:
		return "text; quote it"
	case typ == "integer" && tag != yaml.NodeTagInt:
		return "a whole number, without quotes"
	case typ == "boolean" && tag != yaml.NodeTagBool:
		return "true or false, without quotes"
	case typ == "quantity" && tag != yaml.NodeTagInt && tag != yaml.NodeTagString:
		return "a whole number or text; quote it"
	}
	return ""
}

// retype reads a scalar as a YAML 1.1 parser does that knows the field's type.
func retype(typ string, n *yaml.Node) {
	word := strings.ToLower(n.Value)
	switch {
	case typ == "string" || typ == "enum" || typ == "quantity":
		n.Tag = yaml.NodeTagString
	case typ == "boolean" && slices.Contains([]string{"y", "yes", "on", "n", "no", "off"}, word):
		*n = *node.Bool(word == "on" || word[0] == 'y')
	}
}

func zeroOf(name string) *yaml.Node {
	switch cmp.Or(shapes()[name].Type, name) {
	case "object", "map":
		return node.Map()
	case "list":
		return node.List()
	case "integer":
		return node.Int(0)
	}
	return node.String("")
}

func properCase(s string, names []string) string {
	i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, s) })
	if i >= 0 &&
		!slices.Contains(names, s) {
		return names[i]
	}
	return s
}

func (c *conformer) checkObject(s shape, n *yaml.Node) {
	var dropped []string
	for key, value := range node.Entries(n) {
		if _, known := s.Fields[key.Value]; !known && c.repair {
			if proper := properCase(key.Value, slices.Collect(maps.Keys(s.Fields))); node.Get(n, proper) == nil {
				key.Value = proper
			}
		}
		typ, known := s.Fields[key.Value]
		if !known || node.IsNull(value) {
			dropped = append(dropped, key.Value)
		}
		c.below(key.Value, func() {
			if known {
				c.check(typ, value)
			} else {
				c.report(key, true, "Fission %s has no field %q here; %s", KnownVersion, key.Value,
					text.Suggest(key.Value, slices.Collect(maps.Keys(s.Fields))))
			}
		})
	}
	for _, key := range dropped {
		if c.repair {
			node.Delete(n, key)
		}
	}
	for _, key := range s.Required {
		switch {
		case node.Get(n, key) != nil:
		case c.repair:
			node.Set(n, zeroOf(s.Fields[key]), key)
		case c.whole:
			c.report(n, false, "needs the field %s", key)
		}
	}
}
