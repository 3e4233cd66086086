package kustomization

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/fission-krm/fission-krm/internal/leaf/node"
	"github.com/fission-krm/fission-krm/internal/leaf/text"
	"github.com/fission-krm/fission-krm/pkg/source"
)

// CheckDocuments fails for a file of which kustomize would read only a part. It splits a file at lines
// that start with ---, before it looks at the encoding, and reads one document from each piece.
func CheckDocuments(data []byte) error {
	decoded, err := text.Decode(data)
	if err != nil {
		return nil //nolint:nilerr // kustomize refuses it too.
	}
	ended := 0
	for i, line := range bytes.Split(decoded, []byte("\n")) {
		switch trimmed := bytes.TrimSpace(line); {
		case bytes.HasPrefix(line, []byte("---")):
			ended = 0
		case bytes.HasPrefix(line, []byte("...")) && (len(line) == 3 || line[3] == ' ' || line[3] == '\t'):
			ended = cmp.Or(ended, i+1)
		case ended > 0 && len(trimmed) > 0 && trimmed[0] != '#' && trimmed[0] != '%':
			return fmt.Errorf("the \"...\" on line %d ends the document, and kustomize would drop what follows; "+
				"remove it, or make it \"---\"", ended)
		}
	}
	if separator := []byte("\n---"); bytes.Count(data, separator) < bytes.Count(decoded, separator) {
		if docs, _ := node.Parse(decoded); len(docs) > 1 {
			return errors.New("kustomize would read only the first of its documents; " +
				"save it as UTF-8, with LF or CRLF line ends")
		}
	}
	return nil
}

// CheckEnvFile fails for a generator's env file whose ciphertext would become the values.
func CheckEnvFile(data []byte) error {
	if text.IsSOPSEncrypted(text.ToUTF8(data)) {
		return errors.New("it is encrypted with SOPS, and is read before Flux could decrypt it; " +
			"list a Secret manifest that SOPS has encrypted under `resources:`, " +
			"and set `decryption` on the Flux Kustomizations")
	}
	return nil
}

// CheckInputs applies those checks to the files that the kustomization in dir and its bases list, as
// far as they can be read.
func CheckInputs(root *source.Root, dir string) error {
	var errs []error
	check := func(p string, check func([]byte) error) {
		if data, err := root.ReadFile(p); err == nil && check(data) != nil {
			errs = append(errs, fmt.Errorf("%s: %w", root.Display(p), check(data)))
		}
	}
	seen := map[string]bool{}
	var visit func(dir string)
	visit = func(dir string) {
		seen[dir] = true
		data, _ := root.ReadFile(cmp.Or(Find(root, dir), dir))
		docs, _ := node.Parse(data)
		for _, k := range docs {
			for _, generator := range slices.Concat(node.Items(k, "secretGenerator"),
				node.Items(k, "configMapGenerator")) {
				for _, file := range append(node.Items(generator, "envs"), node.Get(generator, "env")) {
					check(filepath.Join(dir, node.Text(file)), CheckEnvFile)
				}
			}
			for _, patch := range node.Items(k, "patches") {
				check(filepath.Join(dir, node.Text(patch, "path")), CheckDocuments)
			}
		}
		for _, entry := range Entries(root, dir, "resources", "bases", "components", "generators", "transformers",
			"patchesStrategicMerge") {
			if target, info, err := root.Resolve(filepath.Join(dir, entry)); err == nil && !info.IsDir() {
				check(target, CheckDocuments)
			} else if err == nil && !seen[target] {
				visit(target)
			}
		}
	}
	visit(dir)
	return errors.Join(errs...)
}
