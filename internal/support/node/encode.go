package node

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"strconv"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/support/parallel"
)

// Encode returns the documents as one YAML stream.
func Encode(docs ...*Node) ([]byte, error) {
	var out bytes.Buffer
	err := Write(&out, docs...)
	return out.Bytes(), err
}

// Write is Encode without the copy in memory. If a document cannot be encoded, it writes nothing.
func Write(w io.Writer, docs ...*Node) error { return WriteWith(w, libraryFormat, docs...) }

const separator = "---\n"

func libraryFormat(doc *Node) ([]byte, error) {
	var out bytes.Buffer
	err := yaml.NewEncoder(&out).Encode(doc)
	return out.Bytes(), err
}

// WriteWith is Write with another format for each document.
func WriteWith(w io.Writer, format func(*Node) ([]byte, error), docs ...*Node) error {
	parts, stashes := make([][]byte, len(docs)), make([]Stash, len(docs))
	err := parallel.Each(len(docs), func(i int) (err error) {
		defer stashes[i].Restore()
		stashes[i].Take(docs[i])
		parts[i], err = format(docs[i])
		return err
	})
	if err != nil {
		return fmt.Errorf("writing YAML: %w", err)
	}
	buffered := bufio.NewWriterSize(w, 64<<10) // it keeps the first error for Flush
	for i, part := range parts {
		if i > 0 {
			_, _ = buffered.WriteString(separator)
		}
		stashes[i].splice(buffered, part)
	}
	return buffered.Flush()
}

// minStashed is the length from which a scalar is worth keeping from the encoder.
const minStashed = 1024

// Stash keeps long plain scalars away from the YAML encoder, which would
// spend more time on them than it took to compress what they hold.
// Take swaps them for tokens, and Splice puts them into the encoded text.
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
	if len(n.Value) < minStashed || n.Style != 0 || n.Tag != yaml.NodeTagString || !isBase64(n.Value) {
		return
	}
	if s.token == "" {
		s.token = "stash" + rand.Text()
	}
	s.nodes, s.values = append(s.nodes, n), append(s.values, n.Value)
	n.Value = s.token + strconv.Itoa(len(s.values)-1) + "x"
}

// isBase64 reports whether the encoder would write a text just as it is, as it does with the base64 of a zip.
func isBase64(s string) bool {
	for _, c := range []byte(s) {
		if !base64Characters[c] {
			return false
		}
	}
	return !needsQuotes(s)
}

var base64Characters = func() (table [256]bool) {
	for _, c := range "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=" {
		table[c] = true
	}
	return table
}()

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
	var out bytes.Buffer
	buffered := bufio.NewWriter(&out)
	s.splice(buffered, encoded)
	_ = buffered.Flush() // a Buffer never fails
	return out.Bytes()
}

// splice is Splice without a copy in memory. The writer keeps its first error for Flush.
func (s *Stash) splice(w *bufio.Writer, encoded []byte) {
	for len(s.values) > 0 {
		before, after, hasToken := bytes.Cut(encoded, []byte(s.token))
		if !hasToken {
			break
		}
		digits, rest, _ := bytes.Cut(after, []byte("x"))
		i, _ := strconv.Atoi(string(digits))
		_, _ = w.Write(before)
		_, _ = w.WriteString(s.values[i])
		encoded = rest
	}
	_, _ = w.Write(encoded)
}
