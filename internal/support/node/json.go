package node

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// unescapeJSON rewrites the two JSON escapes that the YAML parser refuses:
// `\/`, and the surrogate pairs that JSON writers use for emoji. Line numbers stay.
func unescapeJSON(data []byte) []byte {
	if !bytes.Contains(data, []byte(`\`)) || !json.Valid(data) {
		return data
	}
	escapes := regexp.MustCompile(`\\[\\/]|(?i:\\ud[89ab]..\\ud[c-f]..)`)
	return escapes.ReplaceAllFunc(data, func(escape []byte) []byte {
		var s string
		if string(escape) == `\\` || json.Unmarshal([]byte(`"`+string(escape)+`"`), &s) != nil {
			return escape
		}
		return []byte(s)
	})
}

// FromJSON is FromJSONValue for a document.
func FromJSON(data []byte) (*Node, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var value any
	err := decoder.Decode(&value)
	return FromJSONValue(value), err
}

// FromJSONValue returns the node for what a JSON decoder has made, with the keys of each map in order.
// The YAML library would write the value out and parse it again, which takes thirty times as long.
func FromJSONValue(value any) *Node {
	switch v := value.(type) {
	case map[string]any:
		n := Map()
		for _, key := range slices.Sorted(maps.Keys(v)) {
			n.Content = append(n.Content, String(key), FromJSONValue(v[key]))
		}
		return n
	case []any:
		n := List()
		for _, item := range v {
			n.Content = append(n.Content, FromJSONValue(item))
		}
		return n
	case string:
		return String(v)
	case bool:
		return Bool(v)
	case nil:
		return &Node{Kind: yaml.ScalarNode, Tag: yaml.NodeTagNull, Value: "null"}
	}
	number := &Node{Kind: yaml.ScalarNode, Tag: yaml.NodeTagInt, Value: fmt.Sprint(value)}
	if strings.ContainsAny(number.Value, ".eE") {
		number.Tag = yaml.NodeTagFloat
	}
	return number
}

// JSONValue is the reverse of FromJSONValue. It leaves to the YAML library only what is unusual, since that writes a
// node out and parses it again.
func JSONValue(n *Node) (value any, err error) {
	switch {
	case n == nil:
		return nil, nil
	case n.Kind == yaml.ScalarNode && n.Tag == yaml.NodeTagString:
		return n.Value, nil
	case n.Kind == yaml.SequenceNode:
		items := make([]any, len(n.Content))
		for i := 0; i < len(items) && err == nil; i++ {
			items[i], err = JSONValue(n.Content[i])
		}
		return items, err
	case n.Kind == yaml.MappingNode:
		fields := make(map[string]any, len(n.Content)/2)
		for i := 0; i+1 < len(n.Content) && err == nil; i += 2 {
			if key := n.Content[i]; key.Kind != yaml.ScalarNode || key.ShortTag() == yaml.MergeTag {
				clear(fields)
				return fields, n.Decode(&fields)
			}
			fields[n.Content[i].Value], err = JSONValue(n.Content[i+1])
		}
		return fields, err
	}
	err = n.Decode(&value)
	if number, isInt := value.(int); isInt { // Kubernetes' libraries know only this one
		value = int64(number)
	}
	return value, err
}
