package node

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"slices"
	"strconv"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/parallel"
)

// Encode returns the documents as one YAML stream.
func Encode(docs ...*Node) ([]byte, error) {
	var out bytes.Buffer
	err := Write(&out, docs...)
	return out.Bytes(), err
}

// Write is Encode without the copy in memory. If a document cannot be encoded, it writes nothing.
func Write(w io.Writer, docs ...*Node) error {
	byLibrary := make([][]byte, len(docs))
	err := parallel.Each(len(docs), func(i int) (err error) {
		if doc := docs[i]; !IsMap(doc) || len(doc.Content) == 0 || !isSimpleTree(doc) {
			byLibrary[i], err = EncodeWith(libraryFormat, doc)
		}
		return err
	})
	var pending []byte
	for i := 0; i < len(docs) && err == nil; i++ {
		if i > 0 {
			pending = append(pending, separator...)
		}
		if pending = append(pending, byLibrary[i]...); byLibrary[i] == nil {
			pending = appendMap(pending, docs[i], 0, false)
		}
		if len(pending) >= 64<<10 || i == len(docs)-1 {
			_, err = w.Write(pending)
			pending = pending[:0]
		}
	}
	return err
}

const separator = "---\n"

func libraryFormat(doc *Node) ([]byte, error) {
	var out bytes.Buffer
	err := yaml.NewEncoder(&out).Encode(doc)
	return out.Bytes(), err
}

// EncodeWith is Encode with another format for each document.
func EncodeWith(format func(*Node) ([]byte, error), docs ...*Node) ([]byte, error) {
	parts := make([][]byte, len(docs))
	err := parallel.Each(len(docs), func(i int) error {
		var stash Stash
		defer stash.Restore()
		stash.Take(docs[i])
		out, err := format(docs[i])
		if err != nil {
			return fmt.Errorf("writing YAML: %w", err)
		}
		parts[i] = stash.Splice(out)
		return nil
	})
	return bytes.Join(parts, []byte(separator)), err
}

// minStashed is the length from which a scalar is worth keeping from the encoder.
const minStashed = 1024

// Stash keeps long plain scalars away from the YAML encoder, which would
// spend more time on them than it took to compress what they hold. Take swaps
// them for tokens, and Splice puts them into the encoded text.
type Stash struct {
	token  string
	nodes  []*Node
	values []string
}

// Take swaps the long plain scalars in n for tokens.
func (s *Stash) Take(n *Node) {
	for i, child := range n.Content {
		if isKey := n.Kind == yaml.MappingNode && i%2 == 0; !isKey { // how a key is written depends on its length
			s.Take(child)
		}
	}
	if len(n.Value) < minStashed || n.Style != 0 || n.Tag != yaml.NodeTagString || !isSimple(n) {
		return
	}
	if s.token == "" {
		s.token = "stash" + rand.Text()
	}
	s.nodes, s.values = append(s.nodes, n), append(s.values, n.Value)
	n.Value = s.token + strconv.Itoa(len(s.values)-1) + "x"
}

// Restore undoes Take.
func (s *Stash) Restore() {
	for i, n := range s.nodes {
		n.Value = s.values[i]
	}
}

// Splice replaces the tokens in encoded with what they stand for.
func (s *Stash) Splice(encoded []byte) []byte {
	if len(s.values) == 0 {
		return encoded
	}
	parts := bytes.Split(encoded, []byte(s.token))
	out := bytes.Clone(parts[0])
	for _, part := range parts[1:] {
		digits, rest, _ := bytes.Cut(part, []byte("x"))
		i, _ := strconv.Atoi(string(digits))
		out = append(append(slices.Grow(out, len(s.values[i])+len(rest)), s.values[i]...), rest...)
	}
	return out
}
