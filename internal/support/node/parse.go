package node

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/support/text"
)

// ErrAliases means that a document's aliases expand past the limit.
var ErrAliases = fmt.Errorf("aliases expand to more than %d values; use fewer nested aliases", maxAliasedNodes)

// Limits on what aliases may expand to.
const (
	maxAliasedNodes = 500_000
	maxDepth        = 200
)

// MaxValues limits EstimateValues for one file.
const MaxValues = 1_000_000

// ErrTooManyValues means that a file is refused before it is parsed.
var ErrTooManyValues = errors.New("split it into several files, or keep bulk data out of YAML")

// EstimateValues returns an upper bound on the nodes in YAML text, from the punctuation that each of them needs.
// The parser has no limit of its own, and takes a hundred times the size of dense text.
func EstimateValues(data []byte) int {
	count := func(marks ...string) (n int) {
		for _, mark := range marks {
			n += bytes.Count(data, []byte(mark))
		}
		return n
	}
	// A dash starts an item only before white space, which Unicode's line breaks are too.
	return 1 + 2*count(":", ",", "?", "{") + count("[", "---", "- ", "-\n", "-\t", "-\xc2\x85", "-\xe2\x80")
}

// Parse returns the documents in a YAML or JSON file, in any encoding that
// text.Decode reads, as Flatten leaves them. Empty documents are skipped.
func Parse(data []byte) ([]*Node, error) { return ParseWithin(data, MaxValues) }

// ParseWithin is Parse with another limit than MaxValues.
func ParseWithin(data []byte, maxValues int) ([]*Node, error) {
	data, err := text.Decode(data)
	if err != nil {
		return nil, err
	}
	if EstimateValues(data) > maxValues {
		return nil, fmt.Errorf("its punctuation makes for more than %d values; %w", maxValues, ErrTooManyValues)
	}
	var docs []*Node
	var f flattener
	decoder := yaml.NewDecoder(bytes.NewReader(unescapeJSON(data)))
	for {
		var doc Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return docs, nil
		} else if err != nil {
			return nil, withPlaceholder(syntaxError(err, data), data)
		}
		if len(doc.Content) == 0 || IsNull(doc.Content[0]) {
			continue
		}
		if err := f.flatten(doc.Content[0], 0); errors.Is(err, errComplexKey) {
			return nil, withPlaceholder(err, data)
		} else if err != nil {
			return nil, err
		}
		docs = append(docs, doc.Content[0])
	}
}

var errComplexKey = errors.New("a key must be plain text; quote a value that starts with {")

// withPlaceholder names a template's placeholder, which is the likely cause of a file's not being YAML.
func withPlaceholder(err error, data []byte) error {
	if placeholder := text.Placeholder(string(data)); placeholder != "" {
		return fmt.Errorf("%w; %s", err, text.PlaceholderAdvice(placeholder))
	}
	return err
}

func syntaxError(err error, data []byte) error {
	hint := ""
	switch {
	case bytes.Contains(data, []byte("\n<<<<<<< ")):
		hint = "; the file holds a Git merge conflict"
	case bytes.HasPrefix(bytes.TrimSpace(data), []byte("```")):
		hint = "; remove the Markdown fence around it"
	case regexp.MustCompile(`(?m)^%YAML 1\.[^1]`).Match(data):
		hint = "; remove the %YAML line, which kustomize refuses too"
	case bytes.Contains(data, []byte("\n\t")):
		hint = "; indent with spaces, not tabs"
	case bytes.Contains(data, []byte("\u00a0")):
		hint = "; the file holds no-break spaces, which YAML does not count as spaces"
	case regexp.MustCompile(`(?m)(^ *-|[:,{[]) *([@%]|[*&][^\w])`).Match(data):
		hint = "; quote a value that starts with *, &, @ or %"
	}
	return fmt.Errorf("not valid YAML: %s%s", strings.TrimPrefix(err.Error(), "yaml: "), hint)
}

// Flatten replaces aliases and merge keys in n with what they stand for, and
// refuses a key that is written twice.
func Flatten(n *Node) error {
	return new(flattener).flatten(n, 0)
}

type flattener struct {
	aliased int
}

func (f *flattener) flatten(n *Node, depth int) error {
	if depth > maxDepth {
		return fmt.Errorf("line %d: YAML is nested more than %d levels deep, or an anchor contains itself", n.Line,
			maxDepth)
	}
	if n.Kind == yaml.AliasNode {
		f.aliased += Count(n.Alias)
		if f.aliased > maxAliasedNodes {
			return fmt.Errorf("line %d: %w", n.Line, ErrAliases)
		}
		*n = *Clone(n.Alias)
	}
	n.Anchor = ""
	for _, child := range n.Content {
		if err := f.flatten(child, depth+1); err != nil {
			return err
		}
	}
	if n.Kind == yaml.MappingNode {
		return applyMergeKeys(n)
	}
	return nil
}

// Count weighs a tree in nodes. Long text counts as several, since each copy of it will be printed.
func Count(n *Node) int {
	if n == nil {
		return 0
	}
	total := 1 + len(n.Value)/128
	for _, child := range n.Content {
		total += Count(child)
	}
	return total
}

func applyMergeKeys(n *Node) error {
	var merged []*Node
	own := n.Content[:0]
	lines := make(map[string]int, len(n.Content)/2)
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, value := n.Content[i], n.Content[i+1]
		first, repeated := lines[key.Value]
		switch {
		case key.Kind != yaml.ScalarNode:
			return fmt.Errorf("line %d: %w", key.Line, errComplexKey)
		case key.Tag == yaml.MergeTag && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == yaml.MergeTag:
			merged = append(merged, value)
		case repeated:
			return fmt.Errorf("line %d: key %q is already set on line %d; remove one", key.Line, key.Value, first)
		default:
			lines[key.Value] = key.Line
			own = append(own, key, value)
		}
	}
	for _, m := range merged {
		if !IsMap(m) {
			return fmt.Errorf("line %d: the merge key << needs a mapping or a list of mappings", m.Line)
		}
		for key, value := range Entries(m) {
			if _, set := lines[key.Value]; !set {
				lines[key.Value] = key.Line
				own = append(own, key, value)
			}
		}
	}
	n.Content = own
	return nil
}
