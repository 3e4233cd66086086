package kustomization

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"unicode/utf8"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// CheckDocuments fails for a file of which kustomize would read only a part. It splits a file at lines
// that start with ---, before it looks at the encoding, and reads one document from each piece.
func CheckDocuments(data []byte) error {
	decoded, err := text.Decode(data)
	if err != nil {
		return nil // kustomize refuses it too
	}
	ended := 0
	for i, line := range bytes.Split(decoded, []byte("\n")) {
		trimmed := bytes.TrimSpace(line)
		switch {
		case bytes.HasPrefix(line, []byte("---")):
			ended = 0
		case bytes.HasPrefix(line, []byte("...")) && (len(line) == 3 || line[3] == ' ' || line[3] == '\t'):
			ended = cmp.Or(ended, i+1)
		case ended > 0 && len(trimmed) > 0 && trimmed[0] != '#' && trimmed[0] != '%':
			return fmt.Errorf("the \"...\" on line %d ends the document, and kustomize would drop what follows; "+
				"remove it, or make it \"---\" if another object follows", ended)
		}
	}
	if separator := []byte("\n---"); bytes.Count(data, separator) < bytes.Count(decoded, separator) {
		if docs, _ := node.Parse(decoded); len(docs) > 1 {
			return errors.New("kustomize would read only the first of its documents; " +
				"save it as UTF-8, with LF or CRLF line ends")
		}
	}
	line := 1
	for piece := range bytes.SplitSeq(decoded, []byte("\n---")) {
		document := piece
		if line > 1 {
			_, document, _ = bytes.Cut(piece, []byte("\n"))
		}
		if hasTail(document) {
			return fmt.Errorf("the document from line %d ends early, and kustomize would drop the rest; "+
				"indent its keys alike, and put \"---\" between two objects", line)
		}
		line += bytes.Count(piece, []byte("\n")) + 1
	}
	return nil
}

// hasTail reports whether more follows the first YAML value. That takes a value in brackets, or an indented one.
func hasTail(document []byte) bool {
	for line := range bytes.Lines(document) {
		trimmed := bytes.TrimSpace(line)
		if len(trimmed) == 0 || trimmed[0] == '#' || bytes.HasPrefix(line, []byte("---")) {
			continue
		}
		if !bytes.ContainsAny(line[:1], " {[") || node.EstimateValues(document) > node.MaxValues {
			return false
		}
		decoder := yaml.NewDecoder(bytes.NewReader(document))
		return decoder.Decode(new(yaml.Node)) == nil && !errors.Is(decoder.Decode(new(yaml.Node)), io.EOF)
	}
	return false
}

// CheckKustomization fails for a kustomization of which kustomize would skip a part: all but the last
// of a repeated key, and all but the first document.
func CheckKustomization(data []byte) error {
	docs, err := node.Parse(data)
	if len(docs) > 1 {
		return fmt.Errorf("kustomize would skip the document on line %d; remove the \"---\" before it, "+
			"or move it to a file under `resources:`", docs[1].Line)
	}
	return err
}

// CheckDataFile fails for a generator's file that is not the real one.
func CheckDataFile(data []byte) error {
	if text.IsLFSPointer(data) {
		return errors.New("it " + text.LFSAdvice)
	}
	return nil
}

// CheckEnvFile fails for a generator's env file whose ciphertext would become the values, and for one that
// kustomize would refuse with an error that repeats a line.
func CheckEnvFile(data []byte) error {
	if text.IsSOPSEncrypted(text.ToUTF8(data)) {
		return errors.New("it is encrypted with SOPS, and is read before Flux could decrypt it; " +
			"list a Secret manifest that SOPS has encrypted under `resources:`, " +
			"and set `decryption` on the Flux Kustomizations")
	}
	for i, line := range bytes.Split(data, []byte("\n")) {
		if !utf8.Valid(line) {
			return fmt.Errorf("line %d is not UTF-8; save the file as UTF-8", i+1)
		}
	}
	return CheckDataFile(data)
}

// CheckInputs applies those checks to the files that the kustomization in dir and its bases list, as
// far as they can be read.
func CheckInputs(root *source.Root, dir string) error {
	var errs []error
	check := func(p string, check func([]byte) error) {
		data, err := root.ReadFile(p)
		if err == nil && check(data) != nil {
			errs = append(errs, fmt.Errorf("%s: %w", root.Display(p), check(data)))
		}
	}
	seen := map[string]bool{}
	var visit func(dir string)
	visit = func(dir string) {
		seen[dir] = true
		path := cmp.Or(Find(root, dir), dir)
		check(path, CheckKustomization)
		data, _ := root.ReadFile(path)
		docs, _ := node.Parse(data)
		for _, k := range docs {
			for _, generator := range slices.Concat(node.Items(k, "secretGenerator"),
				node.Items(k, "configMapGenerator")) {
				for _, file := range envFilesOf(generator) {
					check(filepath.Join(dir, file), CheckEnvFile)
				}
				for _, file := range dataFilesOf(generator) {
					check(filepath.Join(dir, file), CheckDataFile)
				}
			}
			for _, patch := range node.Items(k, "patches") {
				check(filepath.Join(dir, node.Text(patch, "path")), CheckDocuments)
			}
		}
		for _, entry := range Entries(root, dir, "resources", "bases", "components", "generators", "transformers",
			"patchesStrategicMerge") {
			target, info, err := root.Resolve(filepath.Join(dir, entry))
			if err == nil && !info.IsDir() {
				check(target, CheckDocuments)
			} else if err == nil && !seen[target] {
				visit(target)
			}
		}
	}
	visit(dir)
	return errors.Join(errs...)
}
