package config

import (
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Origin says where a document came from.
type Origin struct {
	// File is its name for messages, if known.
	File string
	// Dir is the absolute directory that its paths are relative to.
	Dir string
	// HasLines means that the document's line numbers are those of File.
	HasLines bool
}

// value is a YAML node that remembers where it was written. Merging `from` and
// `defaults` mixes values from several places, and each keeps its own.
type value struct {
	node     *yaml.Node
	origin   *Origin
	parent   *value
	key      string // in a mapping
	index    int    // in a sequence
	line     int
	children []*value
	// verbatim means that backslashes in the text are escapes that we put there.
	verbatim bool
	// cancels means that this is a null which has replaced a value in a merge.
	cancels bool
}

func newValue(n *yaml.Node, origin *Origin, parent *value) *value {
	v := &value{node: n, origin: origin, parent: parent, line: n.Line}
	for key, n := range node.Entries(n) {
		child := newValue(n, origin, v)
		child.key, child.line = key.Value, key.Line
		v.children = append(v.children, child)
	}
	for i, n := range node.Items(n) {
		child := newValue(n, origin, v)
		child.index = i
		v.children = append(v.children, child)
	}
	return v
}

func (v *value) isMap() bool  { return v != nil && v.node.Kind == yaml.MappingNode }
func (v *value) isList() bool { return v != nil && v.node.Kind == yaml.SequenceNode }
func (v *value) isNull() bool { return v == nil || node.IsNull(v.node) }

// get returns the value at a path of keys and list indexes, even if it is null.
func (v *value) get(path ...string) *value {
	for _, step := range path {
		if v == nil {
			return nil
		}
		i := slices.IndexFunc(v.children, func(c *value) bool { return c.key == step })
		n, err := strconv.Atoi(step)
		if v.isList() && err == nil && n < len(v.children) {
			i = n
		}
		if i < 0 {
			return nil
		}
		v = v.children[i]
	}
	return v
}

func (v *value) text(path ...string) string {
	v = v.get(path...)
	if v.isNull() {
		return ""
	}
	return v.node.Value
}

// with returns a value from the same place with other children.
func (v *value) with(children []*value) *value {
	c := *v
	c.children = children
	return &c
}

func (v *value) without(keys ...string) *value {
	if !v.isMap() {
		return v
	}
	dropped := sets.New(keys...)
	return v.with(slices.DeleteFunc(slices.Clone(v.children), func(c *value) bool { return dropped.Has(c.key) }))
}

// replacing returns v with child in place of the one with its key.
func (v *value) replacing(child *value) *value {
	if child == nil || !v.isMap() {
		return v
	}
	return v.with(append(v.without(child.key).children, child))
}

// merge lays over on base: mappings by key, and anything else whole. Null is
// kept, to remove what a later step would add.
func merge(base, over *value) *value {
	if over == nil {
		return base
	}
	if over.isNull() && !base.isNull() {
		null := *over
		null.cancels = true
		return &null
	}
	if !base.isMap() || !over.isMap() {
		return over
	}
	inBase := map[string]*value{}
	for _, child := range base.children {
		inBase[child.key] = child
	}
	merged := base.without(keysOf(over)...).children
	for _, child := range over.children {
		if over.key != "env" { // a variable has one source, never two merged
			child = merge(inBase[child.key], child)
		}
		merged = append(merged, child)
	}
	return over.with(merged)
}

func keysOf(v *value) []string {
	keys := make([]string, len(v.children))
	for i, c := range v.children {
		keys[i] = c.key
	}
	return keys
}

// yaml returns a new tree, without comments or styles, and with keys sorted as kustomize would.
func (v *value) yaml() *yaml.Node {
	switch {
	case v.isMap():
		m := node.Map()
		for _, c := range slices.SortedFunc(slices.Values(v.children), func(a, b *value) int {
			return strings.Compare(a.key, b.key)
		}) {
			m.Content = append(m.Content, node.String(c.key), c.yaml())
		}
		return m
	case v.isList():
		list := node.List()
		for _, c := range v.children {
			list.Content = append(list.Content, c.yaml())
		}
		return list
	}
	return node.Bare(v.node)
}

func (v *value) path() string {
	switch {
	case v.parent == nil:
		return ""
	case v.parent.isList():
		return v.parent.path() + "[" + strconv.Itoa(v.index) + "]"
	case v.parent.parent == nil:
		return v.key
	}
	return v.parent.path() + "." + v.key
}

// Location is the place in a config where something is written.
type Location struct{ v *value }

// Field returns the location of a field or list index below l, or the nearest one above it that is written.
func (l Location) Field(path ...string) Location {
	for _, step := range path {
		next := l.v.get(step)
		if next == nil {
			break
		}
		l.v = next
	}
	return l
}

// Size returns how many YAML values are written at l. Past the limit for a config, it stops counting.
func (l Location) Size() (size int) {
	var count func(*value)
	count = func(v *value) {
		size += 1 + len(v.node.Value)/128
		if v.key != "" {
			size++
		}
		for i := 0; i < len(v.children) && size <= 2*maxValues; i++ {
			count(v.children[i])
		}
	}
	if l.v != nil {
		count(l.v)
	}
	return size
}

// Has reports whether the field is written, and is not null.
func (l Location) Has(field string) bool { return !l.v.get(field).isNull() }

// Position returns the file, line and field, as far as they are known.
func (l Location) Position() diag.Position {
	if l.v == nil {
		return diag.Position{}
	}
	p := diag.Position{File: l.v.origin.File, Field: l.v.path()}
	if l.v.origin.HasLines {
		p.Line = l.v.line
	}
	return p
}

// BaseDir returns the absolute directory that paths written here are relative to.
func (l Location) BaseDir() string {
	if l.v == nil {
		return ""
	}
	return l.v.origin.Dir
}

// Conflicts returns the fields, such as env.LOG_LEVEL, that l and other both set, to different values.
func (l Location) Conflicts(other Location) (fields []string) {
	if !l.v.isMap() || !other.v.isMap() {
		return nil
	}
	for _, a := range l.v.children {
		b := other.v.get(a.key)
		switch {
		case b == nil:
		case a.isMap() && b.isMap() && l.v.key != "env":
			for _, field := range (Location{a}).Conflicts(Location{b}) {
				fields = append(fields, a.key+"."+field)
			}
		case node.Canonical(a.yaml()) != node.Canonical(b.yaml()):
			fields = append(fields, a.key)
		}
	}
	slices.Sort(fields)
	return fields
}
