package node

import (
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// This file writes the plain trees that make up nearly all our output, many
// times faster than the YAML library and byte for byte as it would. Anything
// that takes a decision about quoting or layout is left to the library.

// Character classes. A plain character may stand anywhere in an unquoted scalar but first.
const (
	plainChar = 1 << iota
	quotableChar
)

var classes = func() (table [256]uint8) {
	for c := ' '; c <= '~'; c++ {
		if c != '"' && c != '\\' {
			table[c] = quotableChar
		}
		if c >= '0' && c <= '9' || c|0x20 >= 'a' && c|0x20 <= 'z' || strings.ContainsRune("-_./+=:@", c) {
			table[c] |= plainChar
		}
	}
	return table
}()

func classOf(s string) uint8 {
	class := uint8(plainChar | quotableChar)
	for i := range len(s) {
		class &= classes[s[i]]
	}
	return class
}

func isSimple(scalar *Node) bool {
	s := scalar.Value
	switch {
	case scalar.Tag == yaml.NodeTagInt:
		return scalar.Style == 0 && s != "" && len(s) < 19 && strings.Trim(s, "0123456789") == "" &&
			(s == "0" || s[0] != '0')
	case scalar.Tag == yaml.NodeTagBool:
		return scalar.Style == 0 && (s == "true" || s == "false")
	case scalar.Tag != yaml.NodeTagString:
		return false
	case scalar.Style == yaml.DoubleQuotedStyle:
		return classOf(s)&quotableChar != 0
	}
	return scalar.Style == 0 && !needsQuotes(s) && classOf(s)&plainChar != 0 && s[len(s)-1] != ':'
}

func isSimpleTree(n *Node) bool {
	switch {
	case n.Anchor != "" || n.HeadComment != "" || n.LineComment != "" || n.FootComment != "":
		return false
	case n.Kind == yaml.ScalarNode:
		return isSimple(n)
	case n.Style != 0, n.Kind != yaml.MappingNode && n.Kind != yaml.SequenceNode:
		return false
	}
	for i, child := range n.Content {
		const longestKey = 100 // the library spells a longer one in another way
		isKey := n.Kind == yaml.MappingNode && i%2 == 0
		if !isSimpleTree(child) || isKey && (child.Kind != yaml.ScalarNode || len(child.Value) > longestKey) ||
			n.Kind == yaml.SequenceNode && child.Kind == yaml.SequenceNode {
			return false
		}
	}
	return true
}

func appendMap(out []byte, m *Node, indent int, afterDash bool) []byte {
	for i := 0; i < len(m.Content); i += 2 {
		if i > 0 || !afterDash {
			out = appendIndent(out, indent)
		}
		out = append(appendLeaf(out, m.Content[i]), ':')
		switch value := m.Content[i+1]; {
		case len(value.Content) == 0:
			out = append(appendLeaf(append(out, ' '), value), '\n')
		case value.Kind == yaml.MappingNode:
			out = appendMap(append(out, '\n'), value, indent+2, false)
		default:
			out = appendList(append(out, '\n'), value, indent)
		}
	}
	return out
}

func appendList(out []byte, list *Node, indent int) []byte {
	for _, item := range list.Content {
		if out = append(appendIndent(out, indent), "- "...); len(item.Content) == 0 {
			out = append(appendLeaf(out, item), '\n')
		} else {
			out = appendMap(out, item, indent+2, true)
		}
	}
	return out
}

func appendLeaf(out []byte, n *Node) []byte {
	switch {
	case n.Kind == yaml.MappingNode:
		return append(out, "{}"...)
	case n.Kind == yaml.SequenceNode:
		return append(out, "[]"...)
	case n.Style == yaml.DoubleQuotedStyle:
		return append(append(append(out, '"'), n.Value...), '"')
	}
	return append(out, n.Value...)
}

func appendIndent(out []byte, indent int) []byte {
	for range indent {
		out = append(out, ' ')
	}
	return out
}
