package node

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// Canonical returns a text that is equal for trees that hold equal data,
// whatever their key order, quoting, comments or spelling of numbers. Null
// counts as absent. Hashed names are made from it, so it must never change.
func Canonical(n *Node) string {
	var b strings.Builder
	writeCanonical(&b, n)
	return b.String()
}

func writeCanonical(b *strings.Builder, n *Node) {
	switch {
	case IsNull(n):
		b.WriteByte('~')
	case n.Kind == yaml.MappingNode:
		var fields []Field
		for key, value := range Entries(n) {
			if !IsNull(value) {
				fields = append(fields, F(key.Value, value))
			}
		}
		slices.SortFunc(fields, func(a, b Field) int { return strings.Compare(a.Key, b.Key) })
		b.WriteByte('{')
		for _, f := range fields {
			writeCounted(b, f.Key)
			writeCanonical(b, f.Value)
		}
		b.WriteByte('}')
	case n.Kind == yaml.SequenceNode:
		b.WriteByte('[')
		for _, item := range n.Content {
			writeCanonical(b, item)
		}
		b.WriteByte(']')
	default:
		writeCounted(b, scalarText(n))
	}
}

func writeCounted(b *strings.Builder, s string) {
	b.WriteString(strconv.Itoa(len(s)))
	b.WriteByte(':')
	b.WriteString(s)
}

// scalarText spells numbers, booleans and dates as they are after a trip through
// JSON, which kustomize gives everything that it hands to a function.
func scalarText(n *Node) string {
	switch n.Tag {
	case yaml.NodeTagInt:
		var i int64
		if n.Decode(&i) == nil {
			return strconv.FormatInt(i, 10)
		}
	case yaml.NodeTagFloat:
		var f float64
		if n.Decode(&f) == nil {
			return strconv.FormatFloat(f, 'f', -1, 64)
		}
	case yaml.NodeTagBool:
		return strings.ToLower(n.Value)
	case TagTimestamp:
		var t time.Time
		if n.Decode(&t) == nil {
			return t.Format(time.RFC3339Nano)
		}
	}
	return n.Value
}

// Sorted returns a copy of n with the keys of every mapping in order.
func Sorted(n *Node) *Node {
	sorted := *n
	sorted.Content = make([]*Node, len(n.Content))
	for i, child := range n.Content {
		sorted.Content[i] = Sorted(child)
	}
	if IsMap(n) {
		pairs := slices.Collect(slices.Chunk(sorted.Content, 2))
		slices.SortStableFunc(pairs, func(a, b []*Node) int { return strings.Compare(a[0].Value, b[0].Value) })
		sorted.Content = slices.Concat(pairs...)
	}
	return &sorted
}

// Bare returns a copy of n without comments, anchors or styles, and with
// numbers and booleans in their usual spelling.
func Bare(n *Node) *Node {
	if n.Tag == yaml.NodeTagString {
		return String(n.Value)
	}
	bare := &Node{Kind: n.Kind, Tag: n.Tag, Value: scalarText(n), Line: n.Line}
	if n.Tag == yaml.NodeTagFloat && !strings.ContainsAny(bare.Value, ".IN") {
		bare.Tag = yaml.NodeTagInt
	}
	for _, child := range n.Content {
		bare.Content = append(bare.Content, Bare(child))
	}
	return bare
}
