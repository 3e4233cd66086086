// Package node builds, reads and edits YAML trees by path.
//
// Reading never fails: a missing or ill-typed step gives nil or a zero value,
// which suits objects that a schema checks elsewhere. Editing keeps comments
// and key order. Strings stay strings under both YAML 1.1 and 1.2.
package node

import (
	"iter"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// Node is a YAML tree.
type Node = yaml.Node

// TagTimestamp is the tag of an unquoted date.
const TagTimestamp = "!!timestamp"

// String returns a string scalar.
func String(s string) *Node {
	n := &Node{Kind: yaml.ScalarNode, Tag: yaml.NodeTagString, Value: s}
	if needsQuotes(s) {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

// needsQuotes covers what the encoder would get wrong. It writes YAML 1.2,
// while Kubernetes reads 1.1, where `on` is a boolean and `1_0` a number; and
// its block scalars lose some leading white space.
func needsQuotes(s string) bool {
	if s == "" {
		return true
	}
	for _, space := range [...]string{"\n", "\r", "\t", "\u0085", "\u2028", "\u2029"} {
		// ContainsAny is far slower on a literal.
		if strings.Contains(s, space) {
			return true
		}
	}
	c := s[0] | 0x20
	if (c < 'a' || c > 'z') && s[0] != '/' {
		return true
	}
	if len(s) > len("false") {
		return false
	}
	switch strings.ToLower(s) {
	case "y", "n", "yes", "no", "on", "off", "true", "false", "null":
		return true
	}
	return false
}

// Int returns an integer scalar.
func Int(i int) *Node {
	return &Node{Kind: yaml.ScalarNode, Tag: yaml.NodeTagInt, Value: strconv.Itoa(i)}
}

// Bool returns a boolean scalar.
func Bool(b bool) *Node {
	return &Node{Kind: yaml.ScalarNode, Tag: yaml.NodeTagBool, Value: strconv.FormatBool(b)}
}

// Field is one entry of a mapping.
type Field struct {
	Key   string
	Value *Node
}

// F returns a field.
func F(key string, value *Node) Field { return Field{key, value} }

// S returns a field that holds a string.
func S(key, value string) Field { return Field{key, String(value)} }

// Optional returns a field that holds a string, or that Map leaves out if the string is empty.
func Optional(key, value string) Field {
	if value == "" {
		return Field{Key: key}
	}
	return S(key, value)
}

// Map returns a mapping of those fields that have a value.
func Map(fields ...Field) *Node {
	n := &Node{Kind: yaml.MappingNode, Tag: yaml.NodeTagMap, Content: make([]*Node, 0, 2*len(fields))}
	for _, f := range fields {
		if f.Value != nil {
			n.Content = append(n.Content, String(f.Key), f.Value)
		}
	}
	return n
}

// List returns a sequence.
func List(items ...*Node) *Node {
	return &Node{Kind: yaml.SequenceNode, Tag: yaml.NodeTagSeq, Content: items}
}

// Strings returns a sequence of strings.
func Strings(values ...string) *Node {
	list := List()
	for _, v := range values {
		list.Content = append(list.Content, String(v))
	}
	return list
}

// IsMap reports whether n is a mapping.
func IsMap(n *Node) bool { return n != nil && n.Kind == yaml.MappingNode }

// IsNull reports whether n is absent or null.
func IsNull(n *Node) bool {
	return n == nil || n.Kind == yaml.ScalarNode && n.Tag == yaml.NodeTagNull
}

func index(n *Node, key string) int {
	if IsMap(n) {
		for i := 0; i+1 < len(n.Content); i += 2 {
			if n.Content[i].Value == key {
				return i
			}
		}
	}
	return -1
}

// Get returns the node at path, or nil if it is absent or null.
func Get(n *Node, path ...string) *Node {
	for _, key := range path {
		i := index(n, key)
		if i < 0 {
			return nil
		}
		n = n.Content[i+1]
	}
	if IsNull(n) {
		return nil
	}
	return n
}

// Text returns the scalar at path.
func Text(n *Node, path ...string) string {
	n = Get(n, path...)
	if n != nil {
		return n.Value
	}
	return ""
}

// Number returns the integer at path.
func Number(n *Node, path ...string) int {
	i, _ := strconv.ParseInt(Text(n, path...), 0, 0)
	return int(i)
}

// Items returns the elements of the sequence at path.
func Items(n *Node, path ...string) []*Node {
	n = Get(n, path...)
	if n != nil && n.Kind == yaml.SequenceNode {
		return n.Content
	}
	return nil
}

// Entries ranges over the keys and values of the mapping at path.
func Entries(n *Node, path ...string) iter.Seq2[*Node, *Node] {
	return func(yield func(*Node, *Node) bool) {
		m := Get(n, path...)
		for i := 0; IsMap(m) && i+1 < len(m.Content); i += 2 {
			if !yield(m.Content[i], m.Content[i+1]) {
				return
			}
		}
	}
}

// Set puts value at path, making the mappings on the way.
func Set(n, value *Node, path ...string) {
	for _, key := range path[:len(path)-1] {
		next := Get(n, key)
		if !IsMap(next) {
			next = Map()
			Set(n, next, key)
		}
		n = next
	}
	key := path[len(path)-1]
	i := index(n, key)
	if i < 0 {
		n.Content = append(n.Content, String(key), value)
		return
	}
	value.LineComment = n.Content[i+1].LineComment
	n.Content[i+1] = value
}

// SetText puts a string at path, and leaves an equal one as it was written.
func SetText(n *Node, value string, path ...string) {
	old := Get(n, path...)
	if old == nil || old.Value != value {
		Set(n, String(value), path...)
	}
}

// Default puts value at path unless something is there.
func Default(n, value *Node, path ...string) {
	if Get(n, path...) == nil {
		Set(n, value, path...)
	}
}

// Retext changes the text of a scalar in place.
func Retext(scalar *Node, value string) {
	if scalar.Value == value {
		return
	}
	scalar.Value, scalar.Tag = value, yaml.NodeTagString
	if scalar.Style == 0 && needsQuotes(value) {
		scalar.Style = yaml.DoubleQuotedStyle
	}
}

// Append adds item to the sequence at path, making it if need be.
func Append(n, item *Node, path ...string) {
	if len(Items(n, path...)) == 0 {
		Set(n, List(), path...)
	}
	list := Get(n, path...)
	list.Content = append(list.Content, item)
}

// Delete removes the key at path.
func Delete(n *Node, path ...string) {
	parent := Get(n, path[:len(path)-1]...)
	if i := index(parent, path[len(path)-1]); i >= 0 {
		parent.Content = slices.Delete(parent.Content, i, i+2)
	}
}

// DeleteIfEmpty removes the key at path if it holds an empty mapping or sequence.
func DeleteIfEmpty(n *Node, path ...string) {
	v := Get(n, path...)
	if v != nil && v.Kind != yaml.ScalarNode && len(v.Content) == 0 {
		Delete(n, path...)
	}
}

// DeleteItems removes the elements that match from the sequence at path, and
// the sequence if that empties it.
func DeleteItems(n *Node, match func(*Node) bool, path ...string) {
	if items := Items(n, path...); len(items) > 0 {
		Get(n, path...).Content = slices.DeleteFunc(items, match)
		DeleteIfEmpty(n, path...)
	}
}

// Clone returns a deep copy.
func Clone(n *Node) *Node {
	if n == nil {
		return nil
	}
	c := *n
	c.Content = make([]*Node, len(n.Content))
	for i, child := range n.Content {
		c.Content[i] = Clone(child)
	}
	return &c
}

// Octal returns both readings of a number with a leading zero, and whether they differ.
func Octal(n *Node) (octal, decimal int64, isAmbiguous bool) {
	if n.Tag != yaml.NodeTagInt || !strings.HasPrefix(strings.TrimLeft(n.Value, "+-"), "0") {
		return 0, 0, false
	}
	octal, octalErr := strconv.ParseInt(n.Value, 8, 64)
	decimal, decimalErr := strconv.ParseInt(n.Value, 10, 64)
	return octal, decimal, octalErr == nil && decimalErr == nil && octal != decimal
}
